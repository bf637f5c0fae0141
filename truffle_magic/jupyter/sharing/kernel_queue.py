"""Gets an outside call its turn, by sending the kernel a silent cell as a front end would.

So the call waits behind the user's cells, the kernel shows as busy, and an interrupt reaches it.
"""

import queue
import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from truffle_magic.jupyter.views.origin import Origin

T = TypeVar("T")

_CELL = "%%agent\nAn outside agent's call."
_POLL_MILLISECONDS = 100


class KernelQueue(Generic[T]):
    def __init__(self, origin: Origin, on_turn_over: Callable[[T], object]) -> None:
        """Its cells speak for `origin`, and so reach the same page."""
        self._app, self._page = origin.kernel.parent, origin.request["header"]["session"]
        told = origin.request.get("metadata") or {}
        self._metadata = {name: told[name] for name in ("cellId", "truffle_page") if name in told}
        self._on_turn_over, self._is_closed = on_turn_over, False
        self._waiting: queue.SimpleQueue[T | None] = queue.SimpleQueue()
        self._sent: dict[str | None, T] = {}
        threading.Thread(target=self._work, name="truffle-share", daemon=True).start()

    def put(self, item: T) -> None:
        self._waiting.put(item)

    def take(self, origin: Origin) -> T | None:
        """The item that the running cell was sent for."""
        return self._sent.pop(origin.id, None)

    def close(self) -> None:
        self._is_closed = True
        self._waiting.put(None)

    def _work(self) -> None:
        client = self._app.blocking_client()
        with client.context, client.connect_shell() as socket:
            while item := self._waiting.get():
                # When a cell of the user's fails, the kernel drops those that wait behind it.
                while self._send(item, client.session, socket).get("status") == "aborted":
                    pass
                self._on_turn_over(item)

    def _send(self, item: T, session: Any, socket: Any) -> Mapping[str, Any]:
        content = {"code": _CELL, "silent": True, "allow_stdin": False, "stop_on_error": False}
        message = session.msg("execute_request", content, metadata=self._metadata)
        message["header"]["session"] = self._page
        self._sent = {message["msg_id"]: item}
        session.send(socket, message)
        while not self._is_closed:
            if socket.poll(_POLL_MILLISECONDS):
                return dict(session.recv(socket)[1]["content"])
        return {}


def is_ours(origin: Origin) -> bool:
    """Even if sharing has ended since it was sent."""
    content = origin.request.get("content", {})
    return bool(content.get("silent")) and content.get("code") == _CELL
