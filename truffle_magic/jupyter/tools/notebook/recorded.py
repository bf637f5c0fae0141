"""A call's place in a recording, so that a replay changes no cell twice and gives equal results."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from truffle_magic.agent.run import Run
from truffle_magic.core.result import Result
from truffle_magic.jupyter.chat import Chat

if TYPE_CHECKING:
    from truffle_magic.store.steps import RecordedTurn, Returned


@dataclass(frozen=True)
class RecordedCall:
    """One call, live or replayed."""

    id: str
    """The same in each replay."""
    is_recorded: bool
    is_replay: bool
    result: Returned | None

    @property
    def had_failed(self) -> bool:
        return bool(self.result and self.result.outcome == "failed")

    def reword(self, result: Result, *equivalents: str) -> Result:
        """One call has other words with a page than without. The user is shown the true ones."""
        if self.result:
            from truffle_magic.store.steps import digest

            for text in equivalents:
                if digest(text) == self.result.sha256:
                    shown = result.shown or (None if result.diff else (result.text,))
                    return replace(result, text=text, shown=shown)
        return result


class RecordedCalls:
    def __init__(self, chat: Chat, run: Run, tool_name: str) -> None:
        self._chat, self._run, self._tool_name = chat, run, tool_name
        self._counts = Counter[str]()

    def next(self, arguments: Mapping[str, object]) -> RecordedCall:
        mode, key = self._chat.record_replay, _key(arguments)
        prompt = "".join(turn.prompt for turn in self._chat.conversation.turns[-1:])
        prompt = mode.recording.spelling_of(prompt) if mode else prompt
        earlier = self._counts[key]
        self._counts[key] += 1
        turns = mode.recording.turns.values() if mode and self._run.is_replayed else ()
        alike = (step for t in turns if t.start.prompt == prompt for step in self._results(t, key))
        name = hashlib.sha256(json.dumps([prompt, key, earlier]).encode()).hexdigest()[:8]
        return RecordedCall(
            name, bool(mode), self._run.is_replayed, next(islice(alike, earlier, None), None)
        )

    def _results(self, turn: RecordedTurn, key: str) -> Iterator[Returned]:
        from truffle_magic.store.steps import Reply, Returned, place_of

        replies, places = Counter[str](), set()
        for step in turn.steps:
            if isinstance(step, Reply):
                replies[step.agent] += 1
                places |= {
                    place_of(step.agent, replies[step.agent], n)
                    for n, call in enumerate(step.calls, 1)
                    if call.name == self._tool_name and _key(call.arguments) == key
                }
            elif isinstance(step, Returned) and step.call in places and step.outcome != "refused":
                yield step


def _key(arguments: Mapping[str, object] | str) -> str:
    given = {} if isinstance(arguments, str) else arguments
    # Not `run`, which a model may spell as true, "true" or "false".
    kept = {name: value for name, value in given.items() if value and name != "run"}
    return json.dumps(kept, sort_keys=True)
