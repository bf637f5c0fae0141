"""What an undo, or a redo, did."""

from collections.abc import Callable
from dataclasses import dataclass, field

from truffle_magic.core.text import listed


@dataclass
class Outcome:
    restored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Each with its reason, such as ``a.csv, which has been changed since``."""
    inverse: "Callable[[], Outcome] | None" = None
    """Takes it back, and gives its own inverse. None if nothing was done."""
    partly: list[str] = field(default_factory=list)
    """What was restored only in part, each with its reason."""
    advice: list[str] = field(default_factory=list)
    """Whole lines, for the end."""
    paths: list[str] = field(default_factory=list)
    """Of the files that it restored."""

    def lines(self) -> list[str]:
        lines = []
        if self.restored:
            lines.append(f"Restored {listed(self.restored)}.")
        elif not self.partly:
            lines.append("Nothing was restored.")
        lines += [f"Restored in part: {each}." for each in self.partly]
        return lines + [f"Not restored: {each}." for each in self.left] + self.advice
