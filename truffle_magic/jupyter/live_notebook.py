"""This kernel's notebook: the open page, or else the saved file and what has run since."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipython import past_errors, past_outputs
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.companion.page import Page, Pages
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.notebook.cells import Cell, Notebook, users_code
from truffle_magic.notebook.executions import CellExecution, ExecutionLog, merged
from truffle_magic.notebook.file import file_with, saved_cells
from truffle_magic.notebook.vs_code import as_known
from truffle_magic.store.home import Home
from truffle_magic.store.identity import unique_ids

_OPENED_ABOVE = 3
_CELLS_BEFORE_LOADING = 5
_KERNEL_FILE = re.compile(r"kernel-([\da-f-]{36})\.json")
_SILENT = "The page does not answer. "
_FROM_FILE = "This is the saved file and what has run since. Unsaved edits are missing."
_FROM_KERNEL = "Only the cells that have run are known, in the order of their first runs."


class LiveNotebook:
    def __init__(self, shell: InteractiveShell, log: ExecutionLog, pages: Pages) -> None:
        self._shell, self._log, self._pages = shell, log, pages

    @property
    def path(self) -> str:
        """As the front end tells it, and otherwise the folder that the kernel began in."""
        told = self._shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        return os.path.join(self._shell.starting_dir, told if isinstance(told, str) else "")

    def reader(self) -> Callable[[AbortSignal], Notebook]:
        """Call it while the cell is the current one. What it returns blocks, and reads afresh."""
        return partial(self._read, self._pages.current(), Origin(self._shell).cell_id)

    def history_after(self, count: int) -> list[Cell]:
        """Each run of the user's code, from IPython, so those before ``%load_ext`` count too."""
        errors = past_errors(self._shell)
        if errors is None:
            errors = self._log.errors
        cells = []
        for n in range(count + 1, self._shell.execution_count + 1):
            if source := users_code(self._typed(n) or ""):
                cells.append(Cell(f"In[{n}]", "code", source, None, n, error=errors.get(n)))
        return cells

    def home(self, notebook: Notebook) -> Home:
        """With only the cells that are surely this notebook's."""
        cells = unique_ids(cell.id for cell in notebook.cells)
        if notebook.doubt:
            # After a rename, the file of the name that the kernel knows may be another notebook.
            ran = unique_ids(each.id for each in self._log.executions)
            if not any(cell.position and cell.id in ran for cell in notebook.cells):
                cells = ran
        file = str(self._shell.config.get("IPKernelApp", {}).get("connection_file", ""))
        kernel = _KERNEL_FILE.fullmatch(os.path.basename(file))
        asked = unique_ids([notebook.here or ""]) & cells
        return Home(notebook.path or self.path, kernel[1] if kernel else "", cells, asked)

    def _read(self, page: Page | None, here: str | None, signal: AbortSignal) -> Notebook:
        if page:
            with suppress(TruffleError):
                return page.read(signal, above=_OPENED_ABOVE)
        executions = self._log.executions
        path: str | None = page.path if page else self.path
        saved = saved_cells(path or "")
        if saved is None:
            # The front end named no file, or the notebook has been renamed since.
            ids = {each.id for each in executions if each.has_id}
            named = path if path and path.endswith(".ipynb") else None
            path = file_with(ids, self._shell.starting_dir) or named
            saved = saved_cells(path or "")
        saved_at = 0.0
        with suppress(OSError):
            saved_at = os.path.getmtime(path) if path and saved else 0.0
        sources = {each.source for each in saved or ()} | {each.source for each in executions}
        earlier = [each for each in self._before_loading() if each.source not in sources]
        known = as_known(saved or (), saved_at, executions)
        cells, here = merged(known, saved_at, earlier + executions, here)
        doubt = _FROM_FILE if saved else _FROM_KERNEL
        return Notebook(path, cells, here, _SILENT + doubt if page else doubt)

    def _before_loading(self) -> list[CellExecution]:
        """The last cells before ``%load_ext``. IPython's history has their prints and results."""
        end = self._log.first_count or self._shell.execution_count + 1
        history = past_outputs(self._shell)
        executions = []
        for count in range(max(end - _CELLS_BEFORE_LOADING, 1), end):
            source = self._typed(count)
            if source is None:
                continue
            execution = CellExecution(None, source, count)
            execution.time = execution.first_time = 0
            for output in history.get(count, ()):
                if "stream" in output.bundle:
                    text = "".join(output.bundle["stream"])
                    execution.add("stream", {"name": output.output_type, "text": text})
                else:
                    execution.add("display_data", {"data": output.bundle})
            executions.append(execution)
        return executions

    def _typed(self, count: int) -> str | None:
        """`_i7` is cell 7 as typed. `In` has it rewritten, and skips cells without a gap."""
        source = self._shell.user_ns.get(f"_i{count}")
        return source if type(source) is str else None
