"""Changes cells in the open page, and takes those changes back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.tool import Call
from truffle_magic.files.cells import new_cell
from truffle_magic.files.change import settle
from truffle_magic.jupyter.notebook.cells.edit import CHANGED, GONE, LOCKED, Edit, marks_in
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.page import Page, page_of
from truffle_magic.jupyter.notebook.picture.cells import Cell, Notebook, Outputs

_VERBS = {"insert": "inserted", "replace": "replaced", "delete": "deleted", "show": "ran"}
_REFUSALS = {"missing": GONE, "locked": LOCKED}
_OBSTACLES = {
    "missing": "which has been deleted since",
    "present": "which is back already",
    "changed": "which has been changed since",
    "run": "which has been run since",
    "locked": "which is locked",
}


class InPage:
    key = ""

    def __init__(self, shell: InteractiveShell, page: Page, changes: Changes) -> None:
        self._shell, self._page, self._changes = shell, page, changes

    def look(self, signal: AbortSignal) -> Notebook:
        """Unlike the picture, it never falls back on the saved file."""
        seen = self._page.read(signal)
        cells = [
            Cell(c.id, c.kind, c.source, n, c.count, bool(c.output_count), whole=c.whole)
            for n, c in enumerate(seen.cells, 1)
        ]
        return Notebook(seen.path, cells, self._page.cell_id)

    def whole(self, cell: Cell, signal: AbortSignal) -> Cell:
        if cell.whole:
            return cell
        for each in self._page.read(signal, outputs_of=[cell.id]).cells:
            if each.id == cell.id and each.whole:
                return replace(cell, source=each.source, whole=True)
        raise TruffleError("The cell is too long for this tool. Tell the user what to do.")

    def has_had(self, mark: str, signal: AbortSignal) -> bool:
        return mark in marks_in(self._page.read(signal).marks)

    async def apply(self, edit: Edit, done: Result, signal: AbortSignal, call: Call) -> Result:
        cell = edit.cell
        request: dict[str, Any] = {"action": edit.action, "mark": edit.mark, "expect": edit.before}
        if edit.action == "insert":
            request["after"] = edit.after_cell.id if edit.after_cell else ""
            request["cell"] = new_cell(cell.kind, cell.source) | {"source": cell.source}
        elif edit.action == "replace":
            request["source"] = cell.source

        def commit() -> None:
            self._change(cell, edit.name, request, signal)
            call.report(lambda: done)

        if call.approve:
            await call.approve(Result(diff=edit.diff))
        await settle(commit)
        return done

    def show(self, cell: Cell, name: str, outputs: Outputs, count: int) -> None:
        """Puts the outputs of a run under its cell. Blocks."""
        shown = {"outputs": outputs, "count": count, "trusted": True}
        self._change(cell, name, {"action": "show", "expect": cell.source, **shown}, None)

    def _change(
        self, cell: Cell, name: str, request: Mapping[str, Any], signal: AbortSignal | None
    ) -> None:
        answer = self._page.ask({**request, "id": cell.id}, signal)
        if refusal := answer.get("refused"):
            raise TruffleError(_REFUSALS.get(refusal, CHANGED))
        back = answer.get("back") and {**answer["back"], "unmark": request.get("mark")}
        lost = bool(back and cell.has_outputs and back.get("cell", {}).get("outputs") == [])
        verb = _VERBS[request["action"]]
        self._changes.note_step(_Step(verb, name, self._shell, self._page, back, lost))


@dataclass(frozen=True)
class _Step:
    verb: str
    name: str
    shell: InteractiveShell
    page: Page
    back: Mapping[str, Any] | None
    lost_outputs: bool

    def undo(self) -> str | None:
        if not self.back:
            return "whose earlier content was too large to keep"
        asking = page_of(self.shell)  # After a reload, the page of the change is gone.
        page = asking if asking and asking.notebook == self.page.notebook else self.page
        try:
            refusal = page.ask(self.back).get("refused")
        except TruffleError:
            return "whose page does not answer"
        if refusal:
            return _OBSTACLES.get(refusal, _OBSTACLES["changed"])
        return "which is back, but whose outputs were too large" if self.lost_outputs else None
