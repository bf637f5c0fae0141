"""The `notebook` tool: it finds where a call's cells are, and hands the call on."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from truffle_magic.agent.run import Refused, Run
from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_path
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.text import with_notes
from truffle_magic.core.tool import AnyTool, Call, Intent, Tool
from truffle_magic.core.traits import Look, Traits
from truffle_magic.files.paths import locate
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.tools.notebook.edit import Target
from truffle_magic.jupyter.tools.notebook.editing import Asked, Editor, changeable
from truffle_magic.jupyter.tools.notebook.in_page import InPage
from truffle_magic.jupyter.tools.notebook.offering import Offering
from truffle_magic.jupyter.tools.notebook.on_disk import OnDisk
from truffle_magic.jupyter.tools.notebook.reading import list_cells, read_cell
from truffle_magic.jupyter.tools.notebook.recorded import RecordedCall, RecordedCalls
from truffle_magic.jupyter.tools.notebook.running import Runner
from truffle_magic.jupyter.undo.changes import Changes
from truffle_magic.notebook.cells import Cell, Notebook

_OTHER = "path is only for another notebook."
_DESCRIPTION = (
    "Work on the notebook's cells, by id. To fix one, replace its whole source, with run true. "
    "insert goes after cell, and takes run too. read shows a cell and its output, or lists all. "
    f"Start a text cell's source with %%markdown. {_OTHER}"
)
_WORTH_KEEPING = (
    "Explore with python. Add a cell only for code that the user would keep: self-contained, with "
    "its imports, and no probes. Run it as that cell, not with python too."
)
_READ_ONLY_DESCRIPTION = f"Read a notebook cell and its output, by id, or list all. {_OTHER}"


class NotebookTool:
    """For one turn. Made while the agent's cell is the current one."""

    def __init__(self, session: Session, run: Run, changes: Changes, python: AnyTool) -> None:
        shell, chat = session.shell, session.chat
        self._run, self._changes, self._python = run, changes, python
        self._page, self._read_own = session.pages.current(), chat.notebook.reader()
        self._seen = chat.seen_cells
        self._recorded_calls = RecordedCalls(chat, run, "notebook")
        self._rerun = chat.rerun
        self._editor = Editor(self._seen, self._look, self._rerun)
        in_page = InPage(self._page, changes) if self._page else None
        self._own: Target = in_page or Offering(
            shell, self._read_own, lambda: run.is_replayed, chat.offered_changes
        )
        count = shell.displayhook.prompt_count
        self._runner = Runner(self._run_python, in_page, run.secrets, count, self._rerun)

    def as_tool(self) -> AnyTool:
        async def notebook(
            action: Literal["read", "insert", "replace", "delete", "run"],
            cell: str = "",
            source: str = "",
            path: str = "",
            run: bool = False,
            *,
            signal: AbortSignal,
            call: Call,
        ) -> Result:
            given = {"action": action, "cell": cell, "source": source, "path": path}
            recorded = self._recorded_calls.next(given)
            with cancel_on_abort(signal):
                path = await off_loop(lambda: self._unless_own(path, signal))
            target = OnDisk(path, self._seen.without_ids) if path else self._own
            if action == "run":
                return await self._run_cell(target, cell, source, recorded, signal, call)
            if action == "read":
                reading = off_loop(lambda: self._read(target, cell, recorded, signal, call))
                return await _unless_moot(reading, recorded, path)
            asked = Asked(action, cell, source, path, runs=run and action != "delete")
            if asked.runs:
                return await self._change_and_run(target, asked, recorded, signal, call)
            changing = self._editor.change(target, asked, recorded, signal, call)
            return await _unless_moot(changing, recorded, path)

        async def reader(
            action: Literal["read"],
            cell: str = "",
            path: str = "",
            *,
            signal: AbortSignal,
            call: Call,
        ) -> Result:
            return await notebook(action, cell, "", path, signal=signal, call=call)

        notebook.__doc__, reader.__doc__ = _DESCRIPTION, _READ_ONLY_DESCRIPTION
        reader.__name__ = notebook.__name__
        traits = Traits(
            changes="files",
            made_per_turn=True,
            instructions=_WORTH_KEEPING,
            look=Look(subject="action"),
            read_only_form=reader,
        )
        return Tool(notebook, traits)

    def open_paths(self, signal: AbortSignal) -> list[str]:
        """The notebooks whose files belong to a page. Blocks."""
        if not self._page:
            path = self._read_own(signal).path
            return [path] if path else []
        with suppress(TruffleError):
            return self._page.open_paths(signal)
        return [self._page.path]

    def _unless_own(self, path: str, signal: AbortSignal) -> str:
        if not path:
            return path
        own = self._page.path if self._page else self._read_own(signal).path
        if not own:
            return path
        given = real_path(locate(path))
        is_its_name = path == os.path.basename(own) and not os.path.exists(given)  # After a %cd.
        return "" if is_its_name or given == real_path(own) else path

    def _look(self, target: Target, signal: AbortSignal) -> Notebook:
        return self._as_seen(target, target.look(signal))

    def _as_seen(self, target: Target, notebook: Notebook) -> Notebook:
        return self._seen.as_seen(target.key, notebook, self._run.requests_started)

    def _read(
        self, target: Target, name: str, recorded: RecordedCall, signal: AbortSignal, call: Call
    ) -> Result:
        def note_shown(cell: Cell) -> None:
            if not cell.offered:
                self._seen.note_shown(target.key + cell.id, cell.source)

        def read(notebook: Notebook, note: Callable[[Cell], object]) -> Result:
            rest = self._run.secrets, call.limits, note
            if name.strip():
                return read_cell(notebook, target.whole(notebook.find(name), signal), *rest)
            return list_cells(notebook, *rest)

        notebook = self._read_own(signal) if isinstance(target, InPage) else target.look(signal)
        notebook = self._as_seen(target, notebook)
        result = plain = read(notebook, note_shown)
        if not name.strip():
            self._seen.note_listing(target.key, notebook, self._run.requests_started)
        if recorded.is_replay and any(cell.offered for cell in notebook.cells):
            # With a page, the same calls made these changes, and no label spoke of an offer.
            made = [replace(cell, offered=False) for cell in notebook.cells]
            plain = read(replace(notebook, cells=made), lambda cell: None)
        doubted = replace(result, text=with_notes(result.text, notebook.doubt))
        return recorded.reword(doubted, plain.text, with_notes(plain.text, notebook.doubt))

    async def _change_and_run(
        self, target: Target, asked: Asked, recorded: RecordedCall, signal: AbortSignal, call: Call
    ) -> Result:
        """The run's output is the result that a recording checks, and the change is a note."""
        had_run = self._rerun is not None and self._rerun.has_recorded_run(recorded.id)
        of_change = replace(recorded, result=None) if had_run else recorded
        changing = self._editor.change(target, asked, of_change, signal, call)
        changed = await _unless_moot(changing, recorded, asked.path)
        cell = self._editor.changed.get(recorded.id)
        if not (had_run or (cell and cell.kind == "code")):
            return changed
        call.notes += [changed.text, *changed.notes]  # The model gets them after a stop too.
        try:
            ran = await self._run_cell(target, cell.id if cell else "", "", recorded, signal, call)
        except Refused:
            raise
        except TruffleError as error:
            ran = Result(f"The cell did not run. {error}", skipped=changed.skipped)
        shown = (*(changed.shown or ()), *(ran.shown or (ran.text,)))
        return replace(ran, diff=changed.diff, shown=shown)

    async def _run_cell(
        self,
        target: Target,
        name: str,
        source: str,
        recorded: RecordedCall,
        signal: AbortSignal,
        call: Call,
    ) -> Result:
        if target is not self._own:
            raise TruffleError("Only this notebook's cells can be run. Use python for that code.")
        if self._run.tools.get(self._python.name) is not self._python:
            raise TruffleError("You may not run Python in this turn. Ask the user to run the cell.")
        notebook = await off_loop(lambda: self._look(target, signal))
        rerun = self._rerun
        as_recorded = rerun.recorded_cell(recorded.id, notebook) if rerun else None
        found = as_recorded or changeable(notebook, name, "run")
        cell = await off_loop(lambda: target.whole(found, signal))
        if not as_recorded and source.strip() not in ("", cell.source.strip()):
            raise TruffleError("That is not the cell's source. Use action replace first, then run.")
        label = notebook.label(cell)
        if rerun and rerun.has_run(cell):
            return Result(
                f"The {label} has run in its own place, so it is not run again.", skipped=True
            )
        if rerun and cell.kind == "code":
            rerun.note_run(recorded.id, notebook, cell)
        return await self._runner.run(cell, f"cell {notebook.name(cell)}", label, signal, call)

    async def _run_python(self, cell: Cell, signal: AbortSignal, call: Call) -> Result:
        async with call.guard(Intent(text=cell.source), call):
            with self._changes.running_cell(cell.id):
                result: Result = await self._python(cell.source, signal=signal, call=call)
        return result


async def _unless_moot(work: Awaitable[Result], recorded: RecordedCall, path: str) -> Result:
    """Run All finds the page as the turn left it, and a runner may find none."""
    if path or not recorded.is_replay:
        return await work
    try:
        return replace(await work, skipped=True)
    except TruffleError as error:
        return Result(str(error), failed=True, skipped=True)
