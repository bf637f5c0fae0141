"""The cells that the user ran, from IPython's history, so those before ``%load_ext`` count too."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import plural
from truffle_magic.jupyter.notebook.sendable import sendable, size

_AGENT_CELL = re.compile(r"\s*(?:%%.*\n\s*)?%%agent(?:\s|$)")
_OUR_LINE = re.compile(
    r"(?m)^[ \t]*%(?:truffle\b|config[ \t]+Truffle\b|\w*load_ext[ \t]+truffle_magic\b).*\n?"
)
_STOPS = ("Aborted", "KeyboardInterrupt", "CancelledError")
_CELLS_SHOWN = 10
_CELL_BYTES = 1_500


@dataclass(frozen=True)
class RanCell:
    number: int
    source: str
    exception: Mapping[str, Any] | None
    """As IPython stored it: text alone, so no frame and no value is held."""

    @property
    def stopped(self) -> bool:
        return self.exception is not None and self.exception["ename"] in _STOPS

    @property
    def failed(self) -> bool:
        return self.exception is not None and not self.stopped


def cells_after(shell: InteractiveShell, seen: int) -> list[RanCell]:
    exceptions = shell.history_manager.exceptions if shell.history_manager else {}
    cells = []
    for number in range(seen + 1, shell.execution_count + 1):
        # `_i7` is cell 7 as typed. `In` has it rewritten, and skips cells without leaving a gap.
        typed = shell.user_ns.get(f"_i{number}")
        if type(typed) is str and not _AGENT_CELL.match(typed):
            source = _OUR_LINE.sub("", typed) if "%" in typed else typed
            if source and not source.isspace():
                cells.append(RanCell(number, source.strip("\n"), exceptions.get(number)))
    return cells


def cells_section(cells: Sequence[RanCell], secrets: Secrets, max_bytes: int) -> list[str]:
    """The latest cells that fit, oldest first. One that ran several times is shown once."""
    latest = {cell.source: cell for cell in cells}
    shown: list[str] = []
    for cell in sorted(latest.values(), key=lambda cell: -cell.number)[:_CELLS_SHOWN]:
        ending = " (failed)" if cell.failed else " (stopped)" if cell.stopped else ""
        text = f"In[{cell.number}]{ending}:\n{sendable(cell.source, secrets, _CELL_BYTES)}"
        max_bytes -= size(text) + 1
        if max_bytes < 0:
            break
        shown.insert(0, text)
    if left_out := len(latest) - len(shown):
        shown.insert(0, f"({plural(left_out, 'earlier cell')} left out.)")
    return shown
