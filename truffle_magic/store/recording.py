"""A recording's turns, found by prompt and occurrence."""

import difflib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from pydantic import ValidationError

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.limits import MB
from truffle_magic.core.text import excerpt, one_line, plural
from truffle_magic.secrets.masking import Secrets
from truffle_magic.store.lines import LinesFile
from truffle_magic.store.steps import STEP, End, Middle, RecordedTurn, Start

MAX_BYTES = 64 * MB
VERSION = 3


class Recording:
    def __init__(self, name: str) -> None:
        path = os.path.abspath(os.path.expanduser(name))
        self.file = LinesFile(path, name, "recording", MAX_BYTES, version=VERSION, mode=0o666)
        self.turns: dict[tuple[str, int], RecordedTurn] = {}
        self._spellings: dict[str, str] = {}
        self._read_at: tuple[int, int] | None = None

    def refresh(self, signal: AbortSignal | None = None) -> list[str]:
        """Read the file if it has changed, and return a warning if part of it is damaged."""
        if (stamp := self._stamp()) == self._read_at:
            return []
        damaged: list[int] = []
        self.turns, self._spellings, self._read_at = {}, {}, None
        turns = list(self._read(damaged, signal)) if stamp else []
        for turn in turns:  # In file order, so the latest turn of a cell wins.
            self._keep(turn)
        self._read_at = stamp
        if not damaged:
            return []
        where = ", ".join(map(str, sorted(set(damaged))[:5]))
        return [f"Skipped a torn or damaged turn in {self.file.name}, at line {where}."]

    def append(
        self, turn: RecordedTurn, secrets: Secrets, signal: AbortSignal | None = None
    ) -> None:
        with suppress(Aborted):  # A stopped turn is recorded too, but waits for no long read.
            self.refresh(signal)  # A file that has become unreadable must stay untouched.
        lines = [
            {"type": step.type, **step.model_dump(exclude_defaults=True)}
            for step in (turn.start, *turn.steps, turn.end)
        ]
        before = self._read_at[0] if self._read_at else 0
        added = self.file.append(lines, secrets)
        if (stamp := self._stamp()) and stamp[0] == before + added:  # No one else has written.
            self._keep(turn)
            self._read_at = stamp

    def caption(self, model: object) -> str:
        """The same while recording and while replaying, so that either can check the other."""
        name = model if isinstance(model, str) else str(getattr(model, "model_name", ""))
        origin = f" (replies: {one_line(name, 100)})" if name else ""
        return f"Recording: {self.file.name}{origin}."

    def spelling_of(self, prompt: str) -> str:
        """As it was recorded, if only masks, blank lines and spaces at the ends of lines differ."""
        if (prompt, 1) in self.turns:
            return prompt
        return self._spellings.get(_tidied(prompt), prompt)

    def lack(self, prompt: str, occurrence: int) -> str:
        prompts = [recorded for recorded, _ in self.turns]
        if times := prompts.count(prompt):
            cause = f"has this prompt {plural(times, 'time')}, and this is its use {occurrence}"
        else:
            starts = [recorded[:500] for recorded in prompts]
            nearest = difflib.get_close_matches(prompt[:500], starts, 1, cutoff=0)
            cause = "does not have this prompt"
            for near in nearest:
                cause += (
                    f". The nearest is {_where_it_differs(prompts[starts.index(near)], prompt)!r}"
                )
        return f"{self.file.name} {cause}."

    def _keep(self, turn: RecordedTurn) -> None:
        prompt = turn.start.prompt
        self.turns[prompt, turn.start.occurrence] = turn
        # An older release masked less, so its prompt may hold a password that ours does not.
        for spelling in (prompt, Secrets().mask(prompt)):
            self._spellings[_tidied(spelling)] = prompt

    def _stamp(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.file.path)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def _read(self, damaged: list[int], signal: AbortSignal | None) -> Iterator[RecordedTurn]:
        start: Start | None = None
        steps: list[Middle] = []
        started_at = 0
        for number, line in self.file.read(damaged, signal):
            if line and "truffle" in line:
                continue
            try:
                step = STEP.validate_python(line)
            except ValidationError:
                damaged.append(number)
                start = None
                continue
            if isinstance(step, Start):
                if start:
                    damaged.append(started_at)
                start, steps, started_at = step, [], number
            elif not isinstance(step, End):
                steps.append(step)
            elif start:
                yield RecordedTurn(start, steps, step)
                start = None
        if start:
            damaged.append(started_at)


def _tidied(prompt: str) -> str:
    """Indentation stays, since a prompt may hold code."""
    return "\n".join(filter(None, map(str.rstrip, prompt.strip().splitlines())))


def _where_it_differs(recorded: str, prompt: str) -> str:
    shared = os.path.commonprefix([recorded, prompt])  # noqa: RUF071  # These are no paths.
    return excerpt(recorded, 120, around=len(shared))


class Occurrences:
    """Which use of its prompt each cell is. A cell that is run again keeps its number."""

    def __init__(self) -> None:
        self._by_cell: dict[str, tuple[str, int]] = {}
        self._holders: dict[tuple[str, int], str | None] = {}
        """The cells that have run since the start, by their prompt and number."""

    def of(self, prompt: str, cell_id: str | None) -> int:
        known = self._by_cell.get(cell_id or "")
        if known and known[0] == prompt and self._holders.get(known, cell_id) == cell_id:
            return known[1]
        return next(n for n in count(1) if (prompt, n) not in self._holders)

    def take(self, prompt: str, cell_id: str | None, occurrence: int) -> None:
        if cell_id:
            self._holders = {use: cell for use, cell in self._holders.items() if cell != cell_id}
            self._by_cell[cell_id] = prompt, occurrence
        self._holders[prompt, occurrence] = cell_id

    def start_over(self) -> None:
        """The notebook is being run from its top again, and some cells may be gone."""
        self._holders.clear()
