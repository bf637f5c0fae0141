"""Without the companion no cell can be changed, so new code is offered in a cell below."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.result import Result
from truffle_magic.core.text import with_notes
from truffle_magic.core.tool import Call
from truffle_magic.jupyter.tools.notebook.edit import MARKDOWN, NO_PAGE, Edit, title
from truffle_magic.notebook.cells import Cell, Notebook
from truffle_magic.notebook.seen import OWN

_CELL_MAGIC = re.compile(r"%%(\S+) *(.*)\n?((?s:.*))")
_COMMAND = re.compile(r"(\w+)(?: +[^\s=,(].*)?")


class Offering:
    key = OWN

    def __init__(
        self,
        shell: InteractiveShell,
        read: Callable[[AbortSignal], Notebook],
        is_replay: Callable[[], bool],
        marks: set[str],
    ) -> None:
        """`marks` stands in for the notebook's metadata, which cannot be reached."""
        self._marks = marks
        self._shell, self._read, self._is_replay = shell, read, is_replay
        self._drafts: dict[str, Cell] = {}
        self._offers: dict[str, Edit] = {}

    def look(self, signal: AbortSignal) -> Notebook:
        """As if the user had taken this turn's offers, so that the model can run them."""
        notebook, drafts = self._read(signal), dict(self._drafts)
        cells = [drafts.pop(cell.id, cell) for cell in notebook.cells]
        return replace(notebook, cells=[*cells, *drafts.values()])

    def whole(self, cell: Cell, signal: AbortSignal) -> Cell:
        return cell

    def has_had(self, mark: str, signal: AbortSignal) -> bool:
        return False  # A replay still needs the draft, to run it.

    async def apply(self, edit: Edit, done: Result, signal: AbortSignal, call: Call) -> Result:
        cell = edit.cell
        if edit.action == "delete":
            return Result(NO_PAGE, failed=True)
        if call.approve:
            await call.approve(Result(diff=edit.diff))
        signal.raise_if_aborted()
        self._drafts[cell.id] = replace(cell, offered=True)
        if self._is_replay() and self._is_taken(edit, signal):
            note = "This was offered before."
        else:
            first = self._offers.get(cell.id, edit)  # A new cell stays new when it is reworked.
            self._offers[cell.id] = replace(edit, action=first.action)
            # Front ends take only the first offer of a cell, so the one has to hold them all.
            self._shell.set_next_input(_as_one_cell(list(self._offers.values()), self._shell))
            note = "The page cannot be changed from here, so this is offered as a cell below."
        if edit.mark:
            self._marks.add(edit.mark)
        return replace(done, diff=with_notes(edit.diff, note))

    def _is_taken(self, edit: Edit, signal: AbortSignal) -> bool:
        sources = (cell.source for cell in self._read(signal).cells)
        return edit.mark in self._marks or any(edit.cell.source in each for each in sources)


def _as_one_cell(edits: list[Edit], shell: InteractiveShell) -> str:
    if len(edits) == 1:
        cell = edits[0].cell
        return cell.source if cell.kind == "code" else MARKDOWN + cell.source
    return "\n\n".join(f"# %% {_heading(edit)}\n{_as_code(edit.cell, shell)}" for edit in edits)


def _heading(edit: Edit) -> str:
    heading = (
        f"In place of {title(replace(edit.cell, source=edit.before))}"
        if edit.action == "replace"
        else "A new cell"
    )
    return heading if edit.cell.kind == "code" else f"{heading} [{edit.cell.kind}]"


def _as_code(cell: Cell, shell: InteractiveShell) -> str:
    """Without what IPython allows only at the start of a cell, or in a cell of one line."""
    if cell.kind != "code":
        return "\n".join(f"# {line}" for line in cell.source.splitlines())
    source = cell.source.strip("\r\n")
    if source.startswith((" ", "\t")):
        source = textwrap.dedent(source)
    if magic := _CELL_MAGIC.fullmatch(source.lstrip()):
        name, line, body = magic.groups()
        return f"get_ipython().run_cell_magic({name!r}, {line.strip()!r}, {_literal(body)})"
    command = _COMMAND.fullmatch(source)
    if command and command[1] not in shell.user_ns and shell.find_line_magic(command[1]):
        return f"%{source}"
    return source


def _literal(body: str) -> str:
    """With its lines as they are, where it can, since the user reads it before running it."""
    body += "\n"
    for quotes in ('"""', "'''"):
        if quotes not in body:
            return f"r{quotes}{body}{quotes}"
    return repr(body)
