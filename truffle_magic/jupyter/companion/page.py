"""Asks the open page for its cells, or to change one. `companion/src/page.ts` is the other half.

The kernel only rings, on IOPub. A page then takes the request and answers it, both on the control
channel. One page alone can take it, and none can once the kernel has given up or been stopped.
"""

import os
import threading
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.origin import Origin

_RING = "truffle_ring"
_SECONDS_TO_TAKE = 2.5
_SECONDS_TO_ANSWER = 5.0


class NoAnswer(TruffleError):
    """The page is closed, cut off or frozen."""


@dataclass(frozen=True)
class PageCell:
    id: str
    kind: str
    """``code``, ``markdown`` or ``raw``."""
    source: str
    whole: bool
    """False if `source` is only the start of a very long one. A chosen cell may be far longer."""
    count: int | None
    output_count: int
    failed: bool
    outputs: list[dict[str, Any]] | None
    """As in nbformat, with the middle of long ones left out. None unless the cell was chosen."""


@dataclass(frozen=True)
class Snapshot:
    path: str
    """Absolute, on the server's disk. The file may be older than the page."""
    cells: list[PageCell]
    open_paths: list[str]
    """Of all the notebooks that are open in the same window."""
    marks: object
    """From its metadata: which recorded changes it has had."""


class _Errand:
    def __init__(self, request: Mapping[str, Any]) -> None:
        self.id, self.request = uuid.uuid4().hex, request
        self.taken, self.answered = Milestone(), Milestone()
        self.answer: Mapping[str, Any] = {}


_lock = threading.Lock()
_offered: dict[str, _Errand] = {}
_taken: dict[str, _Errand] = {}
_silent: set[str] = set()
"""Pages that are not waited for again until they are heard from."""


class Page:
    """The page that ran a cell, or else another that shows its notebook, as after a reload.

    Its methods block, so call them through `off_loop` from the event loop.
    """

    def __init__(self, origin: Origin, notebook: str, path: str) -> None:
        self._kernel, self._session = origin.kernel, origin.request["header"]["session"]
        self.cell_id, self.notebook = origin.cell_id, notebook
        self.path = _absolute(path)
        """As it was when the cell was run."""

    def read(
        self, signal: AbortSignal | None = None, *, outputs_of: Collection[str] = (), above: int = 0
    ) -> Snapshot:
        """All cells. Those of these ids, and `above` code cells before ours, are the chosen."""
        chosen = {"chosen": list(outputs_of), "above": above, "own": self.cell_id}
        answer = self.ask({"action": "read", **chosen}, signal)
        cells = [PageCell(**cell) for cell in answer["cells"]]
        open_paths = [*map(_absolute, answer["open"])]
        return Snapshot(_absolute(answer["path"]), cells, open_paths, answer.get("marks"))

    def ask(
        self, request: Mapping[str, Any], signal: AbortSignal | None = None
    ) -> Mapping[str, Any]:
        """Raises `Aborted` only if no page has the request, so a change is whole or not made."""
        errand, is_change = _Errand(request), request["action"] != "read"
        self._hand_over(errand, signal or AbortSignal())
        try:
            _wait(errand.answered, _SECONDS_TO_ANSWER, None if is_change else signal)
        finally:
            _taken.pop(errand.id, None)
        if not errand.answered.reached:
            doubt = ", so it may or may not have made the change" * is_change
            raise NoAnswer(f"The notebook's page stopped answering{doubt}. Ask the user to look.")
        if "error" in errand.answer:
            raise TruffleError(f"The notebook's page failed: {errand.answer['error']}")
        return errand.answer

    def _hand_over(self, errand: _Errand, signal: AbortSignal) -> None:
        signal.raise_if_aborted()
        showing = {
            page for page, shown in run_cache.notebooks.copy().items() if shown == self.notebook
        }
        _offered[errand.id] = errand
        try:
            # Ours first: two tabs that share no document each have cells of their own.
            for group in ({self._session}, showing - {self._session}):
                if pages := group - _silent:
                    ring = {"errand": errand.id, "pages": sorted(pages)}
                    self._kernel.session.send(self._kernel.iopub_socket, _RING, ring)
                    _wait(errand.taken, _SECONDS_TO_TAKE, signal)
                    if errand.taken.reached:
                        return
                    _silent.update(pages)
        except BaseException:
            if _withdraw(errand):
                raise
        else:
            if _withdraw(errand):
                raise NoAnswer(
                    "The notebook's page is closed or does not answer, so its cells cannot be "
                    "reached. Ask the user to open it."
                )


def page_of(shell: InteractiveShell) -> Page | None:
    """Call it while the cell is the current one. None, at once, if no companion sent the cell."""
    origin = Origin(shell)
    match (origin.request.get("metadata") or {}).get("truffle_page"):
        case {"protocol": run_cache.PROTOCOL, "notebook": str(notebook), "path": str(path)}:
            return Page(origin, notebook, path)
    return None


def hear(asked: Mapping[str, Any], session: str) -> dict[str, Any] | None:
    """Takes each message from a page, on the control thread. None if it is about something else."""
    _silent.discard(session)
    match asked:
        case {"type": "take", "errand": str(name)}:
            with _lock:
                if not (errand := _offered.pop(name, None)):
                    return {}
                _taken[name] = errand
            errand.taken.reach()
            return {"errand": errand.request}
        case {"type": "done", "errand": str(name), "answer": dict(answer)}:
            if errand := _taken.pop(name, None):
                errand.answer = answer
                errand.answered.reach()
            return {}
        case {"type": "leaving"}:
            _silent.add(session)
            return {}
    return None


def _withdraw(errand: _Errand) -> bool:
    """False if a page has taken it after all."""
    with _lock:
        return _offered.pop(errand.id, None) is not None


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
