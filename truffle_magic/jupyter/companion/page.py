"""Asks the open page for its cells, or to change one. `companion/src/page.ts` is the other half.

The kernel only rings, on IOPub. A page then takes the request and answers it, both on the control
channel. One page alone can take it, and none can once the kernel has given up or been stopped.
"""

import os
import threading
import uuid
from collections.abc import Collection, Mapping
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.notebook.cells import Cell, Notebook, Outputs

_RING = "truffle_ring"
_SECONDS_TO_TAKE = 2.5
_SECONDS_TO_ANSWER = 5.0


class NoAnswer(TruffleError):
    """The page is closed, cut off or frozen."""


class _Request:
    def __init__(self, content: Mapping[str, Any]) -> None:
        self.id, self.content = uuid.uuid4().hex, content
        self.taken, self.answered = Milestone(), Milestone()
        self.answer: Mapping[str, Any] = {}


class Pages:
    """The kernel's requests to its pages, while they are under way."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._lock = threading.Lock()
        self.offered: dict[str, _Request] = {}
        self.taken: dict[str, _Request] = {}
        self.silent: set[str] = set()
        """Pages that are not waited for again until they are heard from."""

    def current(self) -> "Page | None":
        """The page that sent the running cell. None, at once, if it has no companion."""
        origin = Origin(self._shell)
        match (origin.request.get("metadata") or {}).get("truffle_page"):
            case {"protocol": run_cache.PROTOCOL, "notebook": str(notebook), "path": str(path)}:
                return Page(self, origin, notebook, path)
        return None

    def receive(self, message: Mapping[str, Any], session: str) -> dict[str, Any] | None:
        """Gets each message from a page, on the control thread. None if it is on another matter."""
        self.silent.discard(session)
        match message:
            case {"type": "take", "errand": str(name)}:
                with self._lock:
                    request = self.offered.pop(name, None)
                    if not request:
                        return {}
                    self.taken[name] = request
                request.taken.reach()
                return {"errand": request.content}
            case {"type": "done", "errand": str(name), "answer": dict(answer)}:
                if request := self.taken.pop(name, None):
                    request.answer = answer
                    request.answered.reach()
                return {}
            case {"type": "leaving"}:
                self.silent.add(session)
                return {}
        return None

    def withdraw(self, request: _Request) -> bool:
        """False if a page has taken it after all."""
        with self._lock:
            return self.offered.pop(request.id, None) is not None


class Page:
    """The page that ran a cell, or else another that shows its notebook, as after a reload.

    Its methods block, so call them through `off_loop` from the event loop.
    """

    def __init__(self, pages: Pages, origin: Origin, notebook: str, path: str) -> None:
        self._kernel, self._session = origin.kernel, origin.request["header"]["session"]
        self._pages, self.cell_id, self.notebook = pages, origin.cell_id, notebook
        self.path = _absolute(path)
        """As it was when the cell was run."""

    def read(
        self, signal: AbortSignal | None = None, *, chosen: Collection[str] = (), above: int = 0
    ) -> Notebook:
        """The `chosen` cells, and `above` code cells before ours, come whole and with outputs."""
        answer = self._read(signal, chosen, above)
        cells = [self._cell(cell, n, signal) for n, cell in enumerate(answer["cells"], 1)]
        return Notebook(_absolute(answer["path"]), cells, self.cell_id)

    def open_paths(self, signal: AbortSignal) -> list[str]:
        """Of all the notebooks that are open in the same window."""
        return [_absolute(path) for path in self._read(signal)["open"]]

    def marks(self, signal: AbortSignal) -> object:
        """From the notebook's metadata: which recorded changes it has had."""
        return self._read(signal).get("marks")

    def latest(self) -> "Page":
        """After a reload this one is gone, and the running cell's page has its notebook."""
        page = self._pages.current()
        return page if page and page.notebook == self.notebook else self

    def ask(
        self, content: Mapping[str, Any], signal: AbortSignal | None = None
    ) -> Mapping[str, Any]:
        """Raises `Aborted` only if no page has the request, so a change is whole or not made."""
        request, is_change = _Request(content), content["action"] != "read"
        self._hand_over(request, signal or AbortSignal())
        try:
            _wait(request.answered, _SECONDS_TO_ANSWER, None if is_change else signal)
        finally:
            self._pages.taken.pop(request.id, None)
        if not request.answered.reached:
            doubt = ", so it may or may not have made the change" if is_change else ""
            raise NoAnswer(f"The notebook's page stopped answering{doubt}. Ask the user to look.")
        if "error" in request.answer:
            raise TruffleError(f"The notebook's page failed: {request.answer['error']}")
        return request.answer

    def _read(
        self, signal: AbortSignal | None, chosen: Collection[str] = (), above: int = 0
    ) -> Mapping[str, Any]:
        content = {"action": "read", "chosen": list(chosen), "above": above, "own": self.cell_id}
        return self.ask(content, signal)

    def _cell(self, sent: Mapping[str, Any], position: int, signal: AbortSignal | None) -> Cell:
        def outputs() -> Outputs:
            if sent["outputs"] is not None or not sent["output_count"]:
                return sent["outputs"] or ()
            again = self._read(signal, [sent["id"]])["cells"]
            return next((each["outputs"] or () for each in again if each["id"] == sent["id"]), ())

        facts = sent["id"], sent["kind"], sent["source"], position, sent["count"]
        return Cell(*facts, bool(sent["output_count"]), outputs, sent["whole"])

    def _hand_over(self, request: _Request, signal: AbortSignal) -> None:
        signal.raise_if_aborted()
        showing = {
            page for page, shown in run_cache.notebooks.copy().items() if shown == self.notebook
        }
        self._pages.offered[request.id] = request
        try:
            # Ours first: two tabs that share no document each have cells of their own.
            for group in ({self._session}, showing - {self._session}):
                if listening := group - self._pages.silent:
                    ring = {"errand": request.id, "pages": sorted(listening)}
                    self._kernel.session.send(self._kernel.iopub_socket, _RING, ring)
                    _wait(request.taken, _SECONDS_TO_TAKE, signal)
                    if request.taken.reached:
                        return
                    self._pages.silent.update(listening)
        except BaseException:
            if self._pages.withdraw(request):
                raise
        else:
            if self._pages.withdraw(request):
                raise NoAnswer(
                    "The notebook's page is closed or does not answer, so its cells cannot be "
                    "reached. Ask the user to open it."
                )


def _wait(milestone: Milestone, seconds: float, signal: AbortSignal | None) -> None:
    either = Milestone()
    milestone.then(either.reach)
    with (signal or AbortSignal()).child() as watched:
        watched.on_abort(either.reach)
        either.join(seconds)
        if not milestone.reached:
            watched.raise_if_aborted()


def _absolute(path: str) -> str:
    """Jupyter Server tells the page its root folder with a `~`."""
    return os.path.normpath(os.path.expanduser(path))
