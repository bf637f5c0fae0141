"""A thread that hears of signals at once. A Python handler waits for any C call to return."""

import os
import selectors
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_NUDGE_SECONDS = 0.02


class Listener:
    """It takes the one wake-up descriptor, so there is one at a time, made on the main thread."""

    def __init__(self) -> None:
        self.acting = threading.RLock()
        """Hold it to be sure that no count or nudge is under way. A handler may enter it again."""
        self._arrivals, self._bell = socket.socketpair()
        self._arrivals.setblocking(False)
        self._bell.setblocking(False)
        self._closing = False

    @contextmanager
    def running(self, listen: Callable[[], bool], nudge: Callable[[], bool]) -> Iterator[None]:
        """`listen` takes in the `arrivals`, and returns whether a stop is under way.

        `nudge` signals the main thread if there is a need, and returns whether there was.
        """
        thread = threading.Thread(
            target=self._watch, args=[listen, nudge], name="truffle-stop", daemon=True
        )
        with self._arrivals, self._bell:
            thread.start()
            bell, pid = self._bell.fileno(), os.getpid()
            before = signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
            # An event loop needs it for its handlers. Windows's loop has none, yet always takes it.
            if before != -1 and sys.platform != "win32":
                signal.set_wakeup_fd(before)
            try:
                yield
            finally:
                current = signal.set_wakeup_fd(-1)
                if current != bell:
                    signal.set_wakeup_fd(current)
                elif sys.platform == "win32":
                    signal.set_wakeup_fd(before)
                if os.getpid() == pid:  # A forked child shares the socket, but not the thread.
                    self._closing = True
                    self._bell.shutdown(socket.SHUT_WR)
                    thread.join()
                    listen()

    def hears_signals(self) -> bool:
        """Whether the wake-up descriptor is still ours. Only the main thread can ask.

        Empty `arrivals` do not tell, since the listener's thread may have just taken them.
        """
        if self._closing:
            return False
        bell = self._bell.fileno()
        current = signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        if current != bell:
            with suppress(OSError, ValueError):  # Its owner has closed it.
                signal.set_wakeup_fd(current)
        return current == bell

    def arrivals(self) -> bytes:
        """The numbers of the signals that have come since the last call, on whichever thread."""
        try:
            return self._arrivals.recv(4096)
        except OSError:
            return b""

    def wake(self) -> None:
        with suppress(OSError):
            self._bell.send(b"\0")

    def _watch(self, listen: Callable[[], bool], nudge: Callable[[], bool]) -> None:
        next_nudge = 0.0
        with selectors.DefaultSelector() as selector:
            selector.register(self._arrivals, selectors.EVENT_READ)
            while not self._closing:
                with self.acting:
                    is_stopping = listen()
                    if time.monotonic() >= next_nudge and nudge():
                        # Or each nudge's arrival would bring the next.
                        next_nudge = time.monotonic() + _NUDGE_SECONDS
                selector.select(_NUDGE_SECONDS if is_stopping else None)
