"""Answers the companion, on the control thread, so that a blocked cell does not hold it up.

Its messages ride on ``kernel_info_request``. Every kernel answers that, with or without us, and
neither Jupyter Server nor the page takes the `idle` that follows one for the kernel's state.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.toolbar import Toolbar
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.origin import Origin

if TYPE_CHECKING:
    from truffle_magic.jupyter.companion.page import Pages

_CARRIER = "kernel_info_request"
_KEY = "truffle"


@contextmanager
def linked(
    shell: InteractiveShell,
    kernel: Any,
    toolbar: Toolbar,
    settings: Truffle,
    pages: Callable[[], "Pages"],
) -> Iterator[None]:
    link, usual = _Link(shell, kernel, toolbar, settings, pages), kernel.control_handlers[_CARRIER]

    def handle(stream: Any, idents: Any, message: dict[str, Any]) -> Any:
        asked = (message.get("metadata") or {}).get(_KEY)
        if not isinstance(asked, dict):
            return usual(stream, idents, message)
        content = {"status": "ok", _KEY: link.answer(asked, message["header"]["session"])}
        kernel.session.send(stream, "kernel_info_reply", content, message, idents)
        return None

    with ExitStack() as undo:
        for event, callback in (("pre_run_cell", link.begin), ("post_run_cell", link.end)):
            shell.events.register(event, callback)
            undo.callback(shell.events.unregister, event, callback)
        undo.callback(run_cache.drop_ended)
        kernel.control_handlers[_CARRIER] = handle
        undo.callback(kernel.control_handlers.update, {_CARRIER: usual})
        yield


class _Link:
    def __init__(
        self,
        shell: InteractiveShell,
        kernel: Any,
        toolbar: Toolbar,
        settings: Truffle,
        pages: Callable[[], "Pages"],
    ) -> None:
        self._shell, self._kernel, self._toolbar = shell, kernel, toolbar
        self._settings, self._pages = settings, pages
        self._running: list[Origin] = []
        self._lock = threading.Lock()

    def begin(self, info: object) -> None:
        if not self._running:
            self._toolbar.note_boundary(in_cell=True)
        self._running.append(request := Origin(self._shell))
        if request.id in run_cache.repeats and len(self._running) == 1:
            # The run before it has gone on in its output.
            kernel, content = self._kernel, {"wait": False}
            kernel.session.send(kernel.iopub_socket, "clear_output", content, request.request)
        for each in list(run_cache.runs.values()):
            if each.cell_id == request.cell_id and each.request_id != request.id:
                run_cache.runs.pop(each.id, None)

    def end(self, result: ExecutionResult | None) -> None:
        with self._lock:
            request = self._running.pop() if self._running else None
        if not self._running:
            self._toolbar.note_boundary(in_cell=False)
        if request and not self._running:
            for each in list(run_cache.runs.values()):
                if each.run and each.holds_kernel and each.request_id == request.id:
                    each.end(*self._last_outputs(result) if result else ())

    def answer(self, asked: Mapping[str, Any], session: str) -> dict[str, Any]:
        from truffle_magic.jupyter.companion.protocol import answer  # Too slow for loading.

        if asked.get("restate"):
            asyncio.get_running_loop().call_soon(self._say_if_busy)  # After the control's `idle`.
        if asked.get("type") in ("ping", "interrupt"):  # The same in every protocol.
            if asked["type"] == "interrupt":
                self._toolbar.interrupt()
            return {"interrupts": True}
        if asked.get("type") == "hasModel":
            return {"hasModel": self._settings.has_model}
        reply = self._pages().receive(asked, session)
        if reply is not None:
            return reply
        try:
            return answer(asked, session)
        except TruffleError as error:
            return {"error": str(error)}

    def _say_if_busy(self) -> None:
        """A page that has just connected has missed the `busy`."""
        kernel, state = self._kernel, {"execution_state": "busy"}
        with self._lock:  # So that this cannot come after the cell's own `idle`.
            for cell in self._running[:1]:
                kernel.session.send(kernel.iopub_socket, "status", state, cell.request, b"status")

    def _last_outputs(self, result: ExecutionResult) -> Iterator[dict[str, Any]]:
        """What IPython itself has sent to the page that ran the cell."""
        if error := result.error_in_exec:
            name = type(error).__name__
            lines = getattr(error, "_render_traceback_", lambda: [f"{name}: {error}"])()
            yield {"output_type": "error", "ename": name, "evalue": str(error), "traceback": lines}
        elif result.result is not None and self._shell.display_formatter:
            data, metadata = self._shell.display_formatter.format(result.result)
            output = {"data": data, "metadata": metadata, "execution_count": result.execution_count}
            yield {"output_type": "execute_result", **output}
