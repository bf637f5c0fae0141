"""All that one turn changed, and taking back the whole or one part of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from truffle_magic.agent.conversation import Turn
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import listed
from truffle_magic.undo.files import Files
from truffle_magic.undo.outcome import Outcome
from truffle_magic.undo.variables import Variables

Kind = Literal["variable", "cell", "file"]


class Reversible(Protocol):
    """A change that takes itself back, such as one to a cell."""

    @property
    def verb(self) -> str:
        """Such as ``replaced``."""

    @property
    def name(self) -> str:
        """Such as ``cell 3fa2``."""

    @property
    def caveat(self) -> str:
        """What the undo that returned this step lost, as ``whose outputs were too large``."""

    def undo(self) -> "Reversible | str":
        """May block. Returns the step that takes the undo back, or else what stood in the way, as
        ``which has been changed since``.
        """


@dataclass(frozen=True)
class Target:
    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(eq=False)
class Undone:
    """What one undo replaced or removed, kept for redo."""

    target: Target | None
    variables: Variables
    steps: list[Reversible]
    files: Callable[[], Outcome] | None
    opaque_calls: list[str] = field(default_factory=list)

    def is_empty(self) -> bool:
        return not (self.variables.changes or self.steps or self.files)


class TurnChanges:
    """Holds what still stands: undo takes parts out, and redo puts them back."""

    def __init__(self, variables: Variables) -> None:
        self.variables = variables
        self.files = Files()
        self.steps: list[Reversible] = []
        self.titles: dict[str, str] = {}
        """By a step's name, what the user knows its cell by."""
        self.turn: Turn | None = None
        self.opaque_calls: list[str] = []
        """The commands, and the calls of other tools, which may have changed more than files."""

    def note_step(self, step: Reversible) -> None:
        self.steps.append(step)

    def label(self, name: str) -> str:
        """A step's title, and the id that ``%truffle undo`` and the model go by."""
        title = self.titles.get(name)
        return f"{title} (id {name.removeprefix('cell ')})" if title else name

    def summary(self, *, with_files: bool = True, by_title: bool = False) -> list[str]:
        """Phrases such as ``made a, b`` and ``wrote c.py``."""
        self.variables.settle()
        variables: dict[str, list[str]] = {"made": [], "rebound": [], "changed": [], "deleted": []}
        for name, change in self.variables.changes.items():
            variables[change.verb].append(name)
        cells: dict[str, list[str]] = {}
        for verb, name in dict.fromkeys((step.verb, step.name) for step in self.steps):
            label = self.titles.get(name, name) if by_title else self.label(name)
            cells.setdefault(verb, []).append(label)
        files = self.files.summary() if with_files else []
        return [*_phrases(variables), *files, *_phrases(cells)]

    def effects(self) -> list[str]:
        """The summary, and what ran that may have changed more."""
        return self.summary() + _phrases({"ran": self.opaque_calls})

    def is_empty(self) -> bool:
        self.variables.settle()
        others = self.variables.changes, self.variables.unchecked, self.steps, self.opaque_calls
        return not any(others) and self.files.is_empty()

    def has_changed(self, target: Target) -> bool:
        if target.kind == "variable":
            return target.name in self.variables.changes
        if target.kind == "file":
            return self.files.knows(target.name)
        return any(step.name == str(target) for step in self.steps)

    def undo(self, target: Target | None) -> tuple[Outcome, Undone]:
        """The whole turn is tried only once. A variable or cell that is refused by name stays."""
        files = Outcome()
        if not target or target.kind == "file":  # First, since it may refuse the whole undo.
            files = self.files.undo(target.name if target else None)
        steps = [step for step in self.steps if not target or step.name == str(target)]
        cells, back = _undo_steps(steps, self.label)
        if back or not target:
            self.steps = [step for step in self.steps if target and step.name != str(target)]
        if not target:
            variables, replaced = self.variables.undo_all()
        else:
            names = [target.name] if target.kind == "variable" else []
            variables, replaced = self.variables.undo(names)
        outcome = _joined(cells, files, variables)
        undone = Undone(target, replaced, back, files.inverse)
        if self.opaque_calls and not target:
            calls = listed(self.opaque_calls)
            outcome.advice.append(f"Beyond files, undo cannot reach whatever these did: {calls}.")
            undone.opaque_calls, self.opaque_calls = self.opaque_calls, []
        return outcome, undone

    def redo(self, undone: Undone) -> tuple[Outcome, list[str]]:
        """Also returns the variables that are back."""
        files = undone.files() if undone.files else Outcome()  # First, since it may refuse.
        cells, back = _undo_steps(undone.steps, self.label)
        self.steps += back
        variables, replaced = undone.variables.undo_all()
        self.variables.changes |= replaced.changes
        outcome = _joined(cells, files, variables)
        if outcome.restored or outcome.partly:
            self.opaque_calls += undone.opaque_calls
        return outcome, list(replaced.changes)


def _undo_steps(
    steps: Sequence[Reversible], label: Callable[[str], str]
) -> tuple[Outcome, list[Reversible]]:
    """Newest first. Gives one line for each name, and the steps that take it all back."""
    back: list[Reversible] = []
    reasons: dict[str, str] = {}
    removed: set[str] = set()
    for step in reversed(steps):
        try:
            result = step.undo()
        except TruffleError as error:
            result = f"which cannot be reached ({str(error).rstrip('.')})"
        removed.discard(step.name)
        if isinstance(result, str):
            reasons.setdefault(step.name, result)
            continue
        back.append(result)
        if step.verb == "inserted":  # Nothing is left of what else was done to it.
            removed.add(step.name)
            reasons.pop(step.name, None)
        elif result.caveat:
            reasons.setdefault(step.name, result.caveat)
    outcome, moved = Outcome(), {step.name for step in back}
    for name in dict.fromkeys(step.name for step in reversed(steps)):
        if name not in reasons:
            outcome.restored.append(f"{label(name)} (removed)" if name in removed else label(name))
        elif name in moved:
            outcome.partly.append(f"{label(name)}, {reasons[name]}")
        else:
            outcome.left.append(f"{label(name)}, {reasons[name]}")
    return outcome, back


def _phrases(groups: dict[str, list[str]]) -> list[str]:
    return [f"{verb} {listed(names)}" for verb, names in groups.items() if names]


def _joined(*outcomes: Outcome) -> Outcome:
    whole = Outcome()
    for outcome in outcomes:
        whole.restored += outcome.restored
        whole.left += outcome.left
        whole.partly += outcome.partly
        whole.advice += outcome.advice
        whole.paths += outcome.paths
    return whole
