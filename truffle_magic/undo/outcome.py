"""What an undo, or a redo, did."""

from collections.abc import Callable
from dataclasses import dataclass, field

from truffle_magic.core.text import one_line, plural

_MAX_LISTED = 20


@dataclass
class Outcome:
    restored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Each with its reason, such as ``a.csv, which has been changed since``."""
    inverse: "Callable[[], Outcome] | None" = None
    """Takes it back, and gives its own inverse. None if nothing was done."""
    partly: list[str] = field(default_factory=list)
    """What was restored only in part, each with its reason."""

    def lines(self) -> list[str]:
        lines = []
        if self.restored:
            lines.append(f"Restored {listed(self.restored)}.")
        elif not self.partly:
            lines.append("Nothing was restored.")
        lines += [f"Restored in part: {each}." for each in self.partly]
        return lines + [f"Not restored: {each}." for each in self.left]


def listed(names: list[str]) -> str:
    shown = ", ".join(one_line(name, 120) for name in names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        return f"{shown} and {plural(len(names) - _MAX_LISTED, 'other')}"
    return shown
