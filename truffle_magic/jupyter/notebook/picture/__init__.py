"""The notebook as best we know it: the open page, or the saved file and what has run since."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.companion.page import Page, PageCell, page_of
from truffle_magic.jupyter.notebook.picture.cells import Cell, Notebook, Outputs
from truffle_magic.jupyter.notebook.picture.positions import Positions
from truffle_magic.jupyter.notebook.picture.saved import NO_ID, file_with, saved_cells
from truffle_magic.jupyter.notebook.picture.unwatched import unwatched
from truffle_magic.jupyter.notebook.saving import notebook_of
from truffle_magic.jupyter.notebook.watch import CellExecution, Watch
from truffle_magic.jupyter.views.origin import Origin

_OPENED_ABOVE = 3
_SILENT = "The page does not answer. "
_FROM_FILE = "This is the saved file and what has run since. Unsaved edits are missing."
_FROM_KERNEL = "Only the cells that have run are known, in the order of their first runs."


class Picture:
    def __init__(self, shell: InteractiveShell, watch: Watch) -> None:
        self._shell, self.watch = shell, watch
        self.positions = Positions()
        self._shown: dict[str, str] = {}
        self._at_prompt: dict[str, str] = {}

    def viewer(self) -> Callable[[AbortSignal], Notebook]:
        """Call it while the cell is the current one. What it returns blocks, and looks afresh."""
        return partial(self._look, page_of(self._shell), Origin(self._shell).cell_id)

    def note_prompt(self, notebook: Notebook) -> None:
        self.positions.note_prompt(notebook)
        self._at_prompt = {cell.id: cell.source for cell in notebook.cells if cell.whole}

    def note_shown(self, cell_id: str, source: str) -> None:
        """The model has read this source, or has written it."""
        self._shown[cell_id] = source

    def expected(self, cell_id: str) -> str | None:
        """The source that the model was last shown, or else the one at the latest prompt."""
        return self._shown.get(cell_id, self._at_prompt.get(cell_id))

    def _look(self, page: Page | None, here: str | None, signal: AbortSignal) -> Notebook:
        if page:
            with suppress(TruffleError):
                seen = page.read(signal, above=_OPENED_ABOVE)
                cells = [_of_page(page, cell, n, signal) for n, cell in enumerate(seen.cells, 1)]
                return Notebook(seen.path, cells, here)
        executions = self.watch.executions
        path: str | None = page.path if page else notebook_of(self._shell)
        if (saved := saved_cells(path or "")) is None:
            # The front end named no file, or the notebook has been renamed since.
            ids = {each.id for each in executions if each.has_id}
            named = path if path and path.endswith(".ipynb") else None
            path = file_with(ids, self._shell.starting_dir) or named
            saved = saved_cells(path or "")
        saved_at = 0.0
        with suppress(OSError):
            saved_at = os.path.getmtime(path) if path and saved else 0.0
        sources = {each.source for each in saved or ()} | {each.source for each in executions}
        earlier = unwatched(self._shell, self.watch.first_count)
        executions[:0] = [each for each in earlier if each.source not in sources]
        cells, here = _merged(saved or (), saved_at, executions, here)
        doubt = _SILENT * bool(page) + (_FROM_FILE if saved else _FROM_KERNEL)
        return Notebook(path, cells, here, doubt)


def _of_page(page: Page, cell: PageCell, position: int, signal: AbortSignal) -> Cell:
    def outputs() -> Outputs:
        if cell.outputs is not None or not cell.output_count:
            return cell.outputs or ()
        again = page.read(signal, outputs_of=[cell.id]).cells
        return next((each.outputs or () for each in again if each.id == cell.id), ())

    facts = cell.id, cell.kind, cell.source, position, cell.count
    return Cell(*facts, bool(cell.output_count), outputs, cell.whole)


def _merged(
    saved: Sequence[Cell], saved_at: float, executions: Sequence[CellExecution], here: str | None
) -> tuple[list[Cell], str | None]:
    """The saved cells with their latest runs, then the unsaved. Also, which one is running."""
    cells = {cell.id: cell for cell in saved}
    by_source = {cell.source: cell for cell in saved if cell.kind == "code"}
    has_ids = bool(saved) and not saved[0].id.startswith(NO_ID)
    is_ours = has_ids and any(each.id in cells for each in executions)
    order = list(cells)
    unsaved: dict[str, CellExecution] = {}
    for each in executions:
        runs_now = each is executions[-1] and here in (None, each.id)
        twin = cells.get(each.id) if has_ids and each.has_id else by_source.get(each.source)
        is_newer = runs_now or each.time >= saved_at
        if twin:
            source = each.source if is_newer else twin.source
            kind = "code" if is_newer else twin.kind
            cells[twin.id] = _with_run(replace(twin, source=source, kind=kind), each)
        elif is_newer or not (is_ours and each.has_id):  # Otherwise it has been deleted.
            cells[each.id] = _with_run(Cell(each.id, "code", each.source, None), each)
            unsaved[each.id] = each
        if runs_now:
            here = twin.id if twin else each.id
    for each in sorted(unsaved.values(), key=lambda each: each.first_time):
        order.insert(order.index(each.after) + 1 if each.after in order else len(order), each.id)
    return [cells[cell_id] for cell_id in order], here


def _with_run(cell: Cell, execution: CellExecution) -> Cell:
    if cell.kind != "code":
        return cell
    if execution.forgotten and cell.count == execution.count:
        return cell
    has_outputs, count = bool(execution.size), execution.count
    return replace(cell, count=count, has_outputs=has_outputs, outputs=lambda: execution.outputs)
