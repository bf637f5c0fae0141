"""Changes cells in the open page, and takes those changes back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.text import with_notes
from truffle_magic.core.tool import Call
from truffle_magic.files.change import settle
from truffle_magic.jupyter.companion.page import Page
from truffle_magic.jupyter.tools.notebook.edit import CHANGED, GONE, LOCKED, Edit, marks_in, title
from truffle_magic.jupyter.undo.changes import Changes
from truffle_magic.notebook.cells import Cell, Notebook, Outputs
from truffle_magic.notebook.file import new_cell
from truffle_magic.notebook.seen import OWN

_VERBS = {
    "insert": "inserted",
    "replace": "replaced",
    "convert": "replaced",
    "delete": "deleted",
    "show": "ran",
}
_LOST_OUTPUTS = "whose outputs were too large"
_UNSAVED = "The notebook is not saved yet, so save it before you reload the page."
_REFUSALS = {"missing": GONE, "locked": LOCKED}
_OBSTACLES = {
    "missing": "which has been deleted since",
    "present": "which is back already",
    "changed": "which has been changed since",
    "run": "which has been run since",
    "locked": "which is locked",
}


class InPage:
    key = OWN

    def __init__(self, page: Page, changes: Changes) -> None:
        self._page, self._changes = page, changes
        self._names: dict[str, str] = {}
        """A cell's short name may change as others come and go, yet its steps must share one."""

    def look(self, signal: AbortSignal) -> Notebook:
        """Unlike `LiveNotebook`, it never falls back on the saved file."""
        return self._page.read(signal)

    def whole(self, cell: Cell, signal: AbortSignal) -> Cell:
        if cell.whole:
            return cell
        for each in self._page.read(signal, chosen=[cell.id]).cells:
            if each.id == cell.id and each.whole:
                return replace(cell, source=each.source, whole=True)
        raise TruffleError("The cell is too long for this tool. Tell the user what to do.")

    def has_had(self, mark: str, signal: AbortSignal) -> bool:
        return mark in marks_in(self._page.marks(signal))

    async def apply(self, edit: Edit, done: Result, signal: AbortSignal, call: Call) -> Result:
        cell = edit.cell
        request: dict[str, Any] = {"action": edit.action, "mark": edit.mark, "expect": edit.before}
        whole = new_cell(cell.kind, cell.source) | {"source": cell.source}
        if edit.action == "insert":
            request |= {"after": edit.after_cell.id if edit.after_cell else "", "cell": whole}
        elif edit.changes_kind:
            request |= {"action": "convert", "expectKind": edit.kind_before, "cell": whole}
        elif edit.action == "replace":
            request["source"] = cell.source

        def commit() -> None:
            nonlocal done
            if not self._change(cell, edit.name, request, signal):
                done = replace(done, diff=with_notes(done.diff, _UNSAVED))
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
    ) -> bool:
        """Returns whether the page has also saved the notebook."""
        request = {**request, "id": cell.id}
        answer = self._page.ask(request, signal)
        if refusal := answer.get("refused"):
            raise TruffleError(_REFUSALS.get(refusal, CHANGED))
        name = self._names.setdefault(cell.id, name)
        self._changes.titles[name] = title(cell)
        self._changes.note_step(_step(name, self._page, request, answer))
        return not answer.get("unsaved")


@dataclass(frozen=True)
class _Step:
    verb: str
    name: str
    page: Page
    back: Mapping[str, Any] | None
    back_lacks_outputs: bool
    caveat: str = ""
    """What is missing, where this step is an undo that could not put back all."""

    def undo(self) -> "_Step | str":
        """The step that takes this undo back, or else what stood in the way."""
        if not self.back:
            return "whose earlier content was too large to keep"
        page = self.page.latest()
        try:
            answer = page.ask(self.back)
        except TruffleError:
            return "whose page does not answer"
        if refusal := answer.get("refused"):
            return _OBSTACLES.get(refusal, _OBSTACLES["changed"])
        step = _step(self.name, page, self.back, answer)
        return replace(step, caveat=_LOST_OUTPUTS) if self.back_lacks_outputs else step


def _step(name: str, page: Page, request: Mapping[str, Any], answer: Mapping[str, Any]) -> _Step:
    if back := answer.get("back"):
        back = {**back, "mark": request.get("unmark"), "unmark": request.get("mark")}
    return _Step(_VERBS[request["action"]], name, page, back, bool(answer.get("bare")))
