"""Changes cells in the file of a notebook that is not open."""

import os

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_path
from truffle_magic.core.result import Result
from truffle_magic.core.tool import Call
from truffle_magic.files.change import Original, change_file
from truffle_magic.files.paths import explained, locate, quoted
from truffle_magic.jupyter.tools.notebook.edit import (
    CHANGED,
    MARKS,
    Edit,
    marks_in,
    refuse_if_locked,
)
from truffle_magic.notebook.cells import NO_ID, Cell, Notebook
from truffle_magic.notebook.file import NotebookFile, saved_cells
from truffle_magic.notebook.seen import with_same_ids


class OnDisk:
    def __init__(self, path: str, without_ids: dict[str, list[Cell]]) -> None:
        self._without_ids = without_ids
        self._path, self.key = path, real_path(locate(path))

    def look(self, signal: AbortSignal) -> Notebook:
        if (cells := saved_cells(self.key)) is None:
            fault = "is damaged, too large or no notebook"
            raise TruffleError(
                f"{quoted(self._path)} {fault if os.path.exists(self.key) else 'does not exist'}. "
                "Check the path, or leave it out for the notebook that you are in."
            )
        if not cells or any(cell.id != f"{NO_ID}{cell.position}" for cell in cells):
            self._without_ids.pop(self.key, None)
            return Notebook(self.key, cells)
        # An id that stood for a position would pass to another cell with each change.
        known = with_same_ids(self._without_ids.get(self.key, ()), cells)
        self._without_ids[self.key] = known
        return Notebook(self.key, known)

    def whole(self, cell: Cell, signal: AbortSignal) -> Cell:
        return cell

    def has_had(self, mark: str, signal: AbortSignal) -> bool:
        self.look(signal)
        with explained("read", self._path), open(self.key, "rb") as file:
            return mark in marks_in(NotebookFile(file.read(), self._path).metadata.get(MARKS))

    async def apply(self, edit: Edit, done: Result, signal: AbortSignal, call: Call) -> Result:
        def plan(original: Original | None) -> tuple[bytes, Result]:
            if original is None or original.data is None:
                raise TruffleError(
                    f"{quoted(self._path)} is gone, or over max_edit_bytes "
                    f"({call.limits.max_edit_bytes:,}), so nothing changed. Use python for it."
                )
            file = NotebookFile(original.data, self._path)
            _make(edit, file)
            return file.to_bytes(), done

        result = await change_file(self._path, plan, signal, call)
        if known := self._without_ids.get(self.key):
            self._without_ids[self.key] = _after(edit, known)
        return result


def _after(edit: Edit, cells: list[Cell]) -> list[Cell]:
    """Sources alone could not tell which of two equal cells was changed."""
    cell = edit.cell
    if edit.action == "insert":
        index = edit.after_cell.position if edit.after_cell else len(cells)
        return [*cells[:index], cell, *cells[index:]]
    if edit.action == "delete":
        return [each for each in cells if each.id != cell.id]
    return [cell if each.id == cell.id else each for each in cells]


def _make(edit: Edit, file: NotebookFile) -> None:
    cell, after = edit.cell, edit.after_cell
    if edit.action == "insert":
        index = _index(file, after, after.source) + 1 if after else len(file.cells)
        file.insert(index, cell.kind, cell.source, cell.id)
    else:
        index = _index(file, cell, edit.before)
        refuse_if_locked(edit.action, file.cells[index].get("metadata"))
        if edit.action == "replace":
            file.replace(index, cell.source)
            if edit.changes_kind:
                file.change_kind(index, cell.kind)
        else:
            del file.cells[index]
    if edit.mark and edit.mark not in (marks := marks_in(file.metadata.get(MARKS))):
        file.metadata[MARKS] = [*marks, edit.mark]


def _index(file: NotebookFile, cell: Cell, source: str) -> int:
    """Another program may have written the file since it was looked at."""
    index = (cell.position or 1) - 1
    is_there = index < len(file.cells) and (file.cells[index].get("id") or cell.id) == cell.id
    if not (is_there and file.source(index) == source):
        raise TruffleError(CHANGED)
    return index
