"""The turns that undo can take back, and the undos that redo can."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import listed, one_line
from truffle_magic.undo.outcome import Outcome
from truffle_magic.undo.survey import MAX_BYTES
from truffle_magic.undo.turn import Kind, Target, TurnChanges, Undone
from truffle_magic.undo.variables import Variables

MAX_TURNS = 100
MAX_TURNS_WITH_VALUES = 20
_SHORT_ID = 6

T = TypeVar("T", bound=TurnChanges)


class History(Generic[T]):
    """Not safe across threads."""

    def __init__(self) -> None:
        self.turns: list[T] = []
        """Oldest first. An empty one keeps its place while a redo or a job may fill it again."""
        self._undone: list[tuple[T, Undone]] = []
        self.has_forgotten = False

    def push(self, changes: T) -> None:
        self._move_to_top(changes)
        self._trim()

    def add_earlier(self, changes: T) -> None:
        """A turn of an earlier kernel, of which only the files are left."""
        self.turns.insert(0, changes)
        if redo := changes.files.way_to_redo():
            self._undone.append((changes, Undone(None, changes.variables, [], redo)))

    def variables(self) -> list[Variables]:
        kept_for_redo = [undone.variables for _, undone in self._undone]
        return [changes.variables for changes in self.turns] + kept_for_redo

    def matches(self, name: str) -> list[Target]:
        kind, _, rest = name.partition(" ")
        kinds: tuple[Kind, ...] = ("variable", "cell", "file")
        named = [Target(each, rest.strip()) for each in kinds if each == kind]
        found = [target for target in named if self.latest(target)]
        if not found:
            found = [Target(each, name) for each in kinds if self.latest(Target(each, name))]
        return found or self._cells_with_id(name.removeprefix("cell "))

    def find(self, name: str) -> Target:
        """Raises unless `name` means exactly one thing that a turn changed."""
        found = self.matches(name)
        if len(found) == 1:
            return found[0]
        shown = repr(one_line(name, 120))
        if found:
            choices = " or ".join(f"%truffle undo {target}" for target in found)
            raise TruffleError(f"{shown} names more than one thing. Run {choices}.")
        raise TruffleError(f"No turn has a change to {shown} that still stands. {self._choices()}")

    def latest(self, target: Target | None) -> T | None:
        for changes in reversed(self.turns):
            if changes.has_changed(target) if target else not changes.is_empty():
                return changes
        return None

    def undo(self, changes: T, target: Target | None) -> tuple[Outcome, Undone]:
        with self._sparing_the_rest(changes, target, changes.variables):
            outcome, undone = changes.undo(target)
        if not undone.is_empty():
            self._undone.append((changes, undone))
        self._trim()
        return outcome, undone

    def latest_undone(self) -> tuple[T, Undone] | None:
        return next((each for each in reversed(self._undone) if not each[1].is_empty()), None)

    def redo(self, changes: T, undone: Undone) -> tuple[Outcome, list[str]]:
        if not undone.target or changes not in self.turns:
            self._move_to_top(changes)
        with self._sparing_the_rest(changes, undone.target, undone.variables):
            done = changes.redo(undone)
        self._undone.remove((changes, undone))  # Not before, since a redo may be refused.
        self._trim()
        return done

    @contextmanager
    def _sparing_the_rest(
        self, changes: T, target: Target | None, source: Variables
    ) -> Iterator[None]:
        """Other variables may hold the one that is put back. That is no change by the user."""
        change = source.changes.get(target.name) if target else None
        others = self.turns[self.turns.index(changes) :] if change and change.edited else []
        intact = [(each.variables, each.variables.intact()) for each in others]
        yield
        for variables, names in intact:
            variables.accept(names)

    def _cells_with_id(self, whole_id: str) -> list[Target]:
        """Steps know a cell only by the start of its id."""
        starts = {step.name.removeprefix("cell ") for each in self.turns for step in each.steps}
        return [
            Target("cell", start)
            for start in sorted(starts)
            if len(start) >= _SHORT_ID and whole_id.startswith(start)
        ]

    def _choices(self) -> str:
        names: list[str] = []
        files: list[str] = []
        for changes in reversed(self.turns):
            names += [*changes.variables.changes, *(step.name for step in changes.steps)]
            files += changes.files.summary()
        choices = []
        if names:
            choices.append(listed(list(dict.fromkeys(names))))
        if files:
            choices.append(f"a file (the agent {listed(list(dict.fromkeys(files)))})")
        return f"You can name {', or '.join(choices)}." if choices else "Nothing can be named."

    def _move_to_top(self, changes: T) -> None:
        self.turns = [*(each for each in self.turns if each is not changes), changes]

    def _trim(self) -> None:
        self._undone = self._undone[-MAX_TURNS:]
        standing = [changes for changes in self.turns if not changes.is_empty()]
        self.has_forgotten |= len(standing) > MAX_TURNS
        kept = {*standing[-MAX_TURNS:], *(changes for changes, _ in self._undone)}
        _limit_values([changes.variables for changes in standing])
        _limit_values([undone.variables for _, undone in self._undone])
        self.turns = [each for each in self.turns if each in kept or each.files.is_open]


def _limit_values(oldest_first: Sequence[Variables]) -> None:
    """The latest is kept whatever its size."""
    held = 0
    for age, variables in enumerate(reversed(oldest_first[:-1]), 1):
        held += variables.held_bytes
        if age >= MAX_TURNS_WITH_VALUES or held > MAX_BYTES:
            variables.forget_values()
