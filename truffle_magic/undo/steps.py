"""Changes that take themselves back, such as those to cells."""

from collections.abc import Sequence
from typing import Protocol

from truffle_magic.core.errors import TruffleError
from truffle_magic.undo.outcome import Outcome


class Reversible(Protocol):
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


def undo_steps(steps: Sequence[Reversible]) -> tuple[Outcome, list[Reversible]]:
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
            outcome.restored.append(f"{name} (removed)" if name in removed else name)
        elif name in moved:
            outcome.partly.append(f"{name}, {reasons[name]}")
        else:
            outcome.left.append(f"{name}, {reasons[name]}")
    return outcome, back
