"""The one server that this process may have: lent to turns, and unloaded when idle."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from truffle_magic.core.errors import TruffleError
from truffle_magic.models.local.server import Server, Setup


class Slot:
    """Safe across threads and event loops."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._server: Server | None = None
        self._unloading = False
        self._turns = 0
        self._idle_timer: threading.Timer | None = None

    @asynccontextmanager
    async def borrow(self, setup: Setup, idle_seconds: float) -> AsyncIterator[Server]:
        """The server may still be loading. If it is when the last turn leaves, it is ended."""
        while True:
            with self._lock:
                server = self._claim(setup)
                if not self._unloading:
                    break
            await server.child.ended.wait()
        try:
            yield server
        finally:
            if self._release(server, idle_seconds):
                await server.child.wait()

    def unload(self) -> None:
        with self._lock:
            self._unload()

    def unload_if_unused(self) -> None:
        with self._lock:
            if not self._turns:
                self._unload()

    def _claim(self, setup: Setup) -> Server:
        """Counts one more turn, unless the server that is returned has to end first."""
        if self._server is None or self._server.child.ended.reached:
            self._server, self._unloading, self._turns = Server(setup), False, 0
        elif self._server.setup != setup and self._turns:
            # Waiting would never end if this turn was started by a tool of the other.
            raise TruffleError(
                f"Another turn is using {self._server.setup.weights.name}, and one local model "
                "runs at a time. Wait for it, or use the same model and settings."
            )
        elif self._server.setup != setup:
            self._unload()
        if not self._unloading:
            self._turns += 1
        self._cancel_timer()
        return self._server

    def _release(self, server: Server, idle_seconds: float) -> bool:
        """Whether that ended the server."""
        with self._lock:
            if server is not self._server:
                return False
            self._turns -= 1
            if self._turns:
                return False
            if server.loaded is None or server.child.ended.reached:
                self._unload()
                return True
            seconds = min(idle_seconds, threading.TIMEOUT_MAX)
            self._idle_timer = threading.Timer(seconds, self._unload_if_idle)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return False

    def _unload_if_idle(self) -> None:
        with self._lock:
            # A turn may have come between the timer's firing and its taking the lock.
            if self._idle_timer is threading.current_thread():
                self._unload()

    def _unload(self) -> None:
        self._cancel_timer()
        if self._server is not None:
            self._unloading = True
            self._server.child.end(0)  # It has nothing to save, and is slow to obey while it loads.

    def _cancel_timer(self) -> None:
        if self._idle_timer is not None:
            self._idle_timer.cancel()
            self._idle_timer = None


SLOT = Slot()
