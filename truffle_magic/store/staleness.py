"""Whether a recorded turn answers the conversation as it is now."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from truffle_magic.agent.conversation import Turn
from truffle_magic.core.text import one_line
from truffle_magic.store.recording import Recording
from truffle_magic.store.steps import RecordedTurn


class EarlierPrompts:
    """The turns that a prompt follows, as far as the page shows them.

    Of another cell that serves as a chat box, that is the latest alone.
    """

    def __init__(self, recording: Recording, turns: Sequence[Turn], cell_id: str | None) -> None:
        self._recording, self._cell_id = recording, cell_id
        answered = [turn for turn in turns if turn.is_answered]
        latest = {turn.cell_id: turn for turn in answered}
        self._turns = [
            (self._hash(turn.prompt), turn)
            for turn in answered
            if turn.cell_id in (None, cell_id) or latest[turn.cell_id] is turn
        ]

    @property
    def hashes(self) -> list[str]:
        return [each for each, _ in self._turns]

    def why_stale(self, recorded: RecordedTurn, *, is_beside: bool) -> str:
        """Empty if it is not. A turn that `is_beside` the conversation has no place in it."""
        start = recorded.start
        if start.follows is None:
            return ""
        own, then, now = self._hash(start.prompt), Counter(start.follows), Counter(self.hashes)
        added, is_edit = now - then, bool(then - now)
        for each, turn in self._turns:
            if each == own or each not in added:
                continue
            is_own_cells = self._cell_id is not None and turn.cell_id == self._cell_id
            if is_edit or is_own_cells or (not is_beside and self._came_before(turn, own)):
                return (
                    f"The turn in {self._recording.file.name} is stale, since it was recorded "
                    f"without the earlier prompt {one_line(turn.prompt, 60)!r}."
                )
        return ""

    def missing(self, recorded: RecordedTurn) -> list[str]:
        """The prompts whose tools had run before the recorded turn, and have not now."""
        lacking = set(recorded.start.follows or ()) - set(self.hashes)
        prompts = (
            turn.start.prompt
            for turn in (self._recording.turns.values() if lacking else ())
            if any(step.type == "result" for step in turn.steps)
        )
        return [prompt for prompt in dict.fromkeys(prompts) if self._hash(prompt) in lacking]

    def _came_before(self, turn: Turn, own: str) -> bool:
        """Not so if it is no part of the recording, or a later cell that was only run first."""
        recorded = self._recording.turns.get((self._recording.spelling_of(turn.prompt), 1))
        follows = recorded.start.follows if recorded else None
        return follows is not None and own not in follows

    def _hash(self, prompt: str) -> str:
        spelt = self._recording.spelling_of(prompt)
        return hashlib.sha256(spelt.encode(errors="replace")).hexdigest()[:8]
