"""The cells that the user ran, from IPython's history, so those before ``%load_ext`` count too."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipython import past_errors
from truffle_magic.jupyter.notebook.watch import Watch

_AGENT_CELL = re.compile(r"\s*(?:%%.*\n\s*)?%%agent(?:\s|$)")
_OUR_LINE = re.compile(
    r"(?m)^[ \t]*%(?:truffle\b|config[ \t]+Truffle\b|\w*load_ext[ \t]+truffle_magic\b).*\n?"
)
_STOPS = ("Aborted", "KeyboardInterrupt", "CancelledError")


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


def cells_after(shell: InteractiveShell, watch: Watch, seen: int) -> list[RanCell]:
    exceptions = watch.errors if (kept := past_errors(shell)) is None else kept
    cells = []
    for number in range(seen + 1, shell.execution_count + 1):
        # `_i7` is cell 7 as typed. `In` has it rewritten, and skips cells without leaving a gap.
        typed = shell.user_ns.get(f"_i{number}")
        if type(typed) is str and (source := users_code(typed)):
            cells.append(RanCell(number, source, exceptions.get(number)))
    return cells


def is_prompt(source: str) -> bool:
    return bool(_AGENT_CELL.match(source))


def users_code(typed: str) -> str:
    """Without our own lines. Empty for a prompt, which the conversation holds."""
    if "%" in typed:
        typed = "" if is_prompt(typed) else _OUR_LINE.sub("", typed)
    return "" if typed.isspace() else typed.strip("\n")
