"""A notebook's cells at one moment, and the one way to name each."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line, plural

Outputs = Sequence[Mapping[str, Any]]

NO_ID = "pos"
"""With its position, this stands for the id of a cell from before nbformat 4.5."""
VS_CODE_CELL = "vscode-notebook-cell:"
UNSAVED = ".unsaved"
"""Ends the id that we give a cell of VS Code's which the file lacks. No other kernel knows it."""

_SHORT, _LONGEST_WHOLE = 6, 12
_POSITION = re.compile(r"#?(\d{1,9})")
_COUNT = re.compile(r"(?i)(?:in|out)? ?\[(\d{1,9})\]")
_AGENT_CELL = re.compile(r"\s*(?:%%.*\n\s*)?%%agent(?:\s|$)")
_OUR_LINE = re.compile(
    r"(?m)^[ \t]*%(?:truffle\b|config[ \t]+Truffle\b|\w*load_ext[ \t]+truffle_magic\b).*\n?"
)
_STOPS = ("Aborted", "KeyboardInterrupt", "CancelledError")


@dataclass(frozen=True)
class Cell:
    id: str
    kind: str
    """``code``, ``markdown`` or ``raw``."""
    source: str
    position: int | None
    """From 1, at the top. None if only the kernel knows of the cell."""
    count: int | None = None
    has_outputs: bool = False
    outputs: Callable[[], Outputs] = tuple
    """As nbformat has them, or a text cell's attachments. It may block, on the page or file."""
    whole: bool = True
    """False if `source` is only the start of a very long one."""
    offered: bool = False
    """True if `source` is only on offer to the user, and so is not in the notebook."""
    error: Mapping[str, Any] | None = None
    """For a cell from the kernel's history: ``ename``, ``evalue`` and ``traceback``, as text."""

    @property
    def has_lasting_id(self) -> bool:
        """It is in the page or the file, and not in a format that has no ids."""
        return self.position is not None and self.id != f"{NO_ID}{self.position}"

    @property
    def stopped(self) -> bool:
        return self.error is not None and self.error["ename"] in _STOPS

    @property
    def failed(self) -> bool:
        return self.error is not None and not self.stopped


@dataclass(frozen=True)
class Notebook:
    path: str | None
    cells: Sequence[Cell]
    here: str | None = None
    """The id of the cell that is running."""
    doubt: str = ""
    """A sentence for the model, on why this may be stale. Empty if it is the open page."""
    seen: Mapping[str, int | None] | None = None
    """The ids in their order when the model last looked, each with its position then."""

    @property
    def above(self) -> Sequence[Cell]:
        """The cells before the one that is running, or all if that is not among them."""
        ids = [cell.id for cell in self.cells]
        return self.cells[: ids.index(self.here)] if self.here in ids else self.cells

    def name(self, cell: Cell) -> str:
        """A short start of its id that no other cell's has."""
        return self._names.get(cell.id) or short_names([cell.id])[cell.id]

    def label(self, cell: Cell) -> str:
        """Such as ``cell 3f2a9c (#3, In[7])``."""
        facts = []
        if cell.position:
            facts.append(f"#{cell.position}")
        if cell.kind != "code":
            facts.append(cell.kind)
        if cell.offered:
            facts.append("only an offer")
        elif cell.count:
            facts.append(f"In[{cell.count}]")
        name = f"cell {self.name(cell)}"
        return one_line(f"{name} ({', '.join(facts)})" if facts else name, 120)

    def find(self, name: str) -> Cell:
        """By its id or a unique start of it, or else by ``#3``, ``In[7]`` or ``above``.

        ``#3`` and ``above`` mean what they did in `seen`.
        """
        word = re.sub(r"(?i)^cell\s+|\s+\(.*\)$", "", name.strip())
        if exact := [cell for cell in self.cells if cell.id in (name, word)]:
            return exact[0]
        placed, count = self._id_by_position(word), _COUNT.fullmatch(word)
        found = [
            cell
            for cell in self.cells
            if (word and cell.id.startswith(word))
            or cell.id == placed
            or (count and cell.count == int(count[1]))
        ]
        asked = repr(one_line(name, 60))
        if placed and all(cell.id != placed for cell in found):
            raise TruffleError(
                f"The cell that was {asked} when you last looked has been deleted. "
                "Read the notebook again."
            )
        if len(found) == 1:
            return found[0]
        if found:
            some = " or ".join(map(self.label, found[:4]))
            if len(found) > 4:
                some += " or others"
            raise TruffleError(f"{asked} could be {some}. Give more of the id.")
        raise TruffleError(
            f"There is no cell {asked} among the notebook's {plural(len(self.cells), 'cell')}. "
            "Read the notebook for their ids."
        )

    def _id_by_position(self, word: str) -> str | None:
        seen = {c.id: c.position for c in self.cells} if self.seen is None else self.seen
        if position := _POSITION.fullmatch(word):
            return next((each for each in seen if seen[each] == int(position[1])), None)
        if word == "above" and (above := list(takewhile(lambda each: each != self.here, seen))):
            return above[-1]
        return None

    @cached_property
    def _names(self) -> dict[str, str]:
        return short_names(cell.id for cell in self.cells)


def is_prompt(source: str) -> bool:
    return bool(_AGENT_CELL.match(source))


def users_code(typed: str) -> str:
    """Without our own lines. Empty for a prompt, which the conversation holds."""
    if "%" in typed:
        typed = "" if is_prompt(typed) else _OUR_LINE.sub("", typed)
    return "" if typed.isspace() else typed.strip("\n")


def short_names(ids: Iterable[str]) -> dict[str, str]:
    widths = {each: _SHORT if len(each) > _LONGEST_WHOLE else len(each) for each in ids}
    for pair in pairwise(sorted(widths)):
        if pair[0][:_SHORT] == pair[1][:_SHORT]:
            needed = len(os.path.commonprefix(pair)) + 1  # noqa: RUF071  # These are no paths.
            widths |= {each: max(widths[each], needed) for each in pair}
    return {each: each[:width] for each, width in widths.items()}
