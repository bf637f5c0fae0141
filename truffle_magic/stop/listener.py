"""A thread that hears of signals at once. A Python handler waits for any C call to return."""

import os
import selectors
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

_NUDGE_SECONDS = 0.02


class Attendant(Protocol):
    @property
    def stopping(self) -> bool: ...

    def listen(self) -> None:
        """Take in the listener's `arrivals`."""

    def nudge(self) -> bool:
        """Signal the main thread if there is a need. Returns whether there was."""


class Listener:
    def __init__(self) -> None:
        self._arrivals, self._bell = socket.socketpair()
        self._arrivals.setblocking(False)
        self._bell.setblocking(False)
        self._attendants: list[Attendant] = []
        self._acting = threading.Lock()
        self._closing = False
        self._next_nudge = 0.0
        self._thread = threading.Thread(target=self._watch, name="truffle-stop", daemon=True)
        self._thread.start()

    @contextmanager
    def serving(self, attendant: Attendant) -> Iterator[None]:
        """On the main thread. Once the block has ended, no nudge is under way."""
        bell = self._bell.fileno()
        self._attendants.append(attendant)
        if (before := signal.set_wakeup_fd(bell, warn_on_full_buffer=False)) not in (-1, bell):
            signal.set_wakeup_fd(before)  # An event loop needs it.
        try:
            yield
        finally:
            if before != bell and (current := signal.set_wakeup_fd(-1)) != bell:
                signal.set_wakeup_fd(current)
            with self._acting:
                attendant.listen()
                self._attendants.remove(attendant)
            if self._attendants:
                self.wake()

    def arrivals(self) -> bytes:
        """The numbers of the signals that have come since the last call, on whichever thread."""
        try:
            return self._arrivals.recv(4096)
        except OSError:
            return b""

    def wake(self) -> None:
        with suppress(OSError):
            self._bell.send(b"\0")

    def close(self) -> None:
        self._closing = True
        self._bell.shutdown(socket.SHUT_WR)
        self._thread.join()
        self._arrivals.close()
        self._bell.close()

    def _watch(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._arrivals, selectors.EVENT_READ)
            while not self._closing:
                selector.select(self._attend())

    def _attend(self) -> float | None:
        """Returns how long it may rest."""
        with self._acting:
            if not self._attendants:
                self.arrivals()
                return None
            attendant = self._attendants[-1]
            attendant.listen()
            if time.monotonic() >= self._next_nudge and attendant.nudge():
                # Or each nudge's arrival would bring the next.
                self._next_nudge = time.monotonic() + _NUDGE_SECONDS
            return _NUDGE_SECONDS if attendant.stopping else None


_shared: Listener | None = None
_users, _lock = 0, threading.Lock()


@contextmanager
def listening() -> Iterator[Listener]:
    """There is one wake-up descriptor, and so one listener, for as long as anyone needs it."""
    global _shared, _users
    with _lock:
        listener = _shared = _shared or Listener()
        _users += 1
    try:
        yield listener
    finally:
        with _lock:
            if (_users := _users - 1) == 0:
                _shared = None
                listener.close()


def _forget_in_forked_child() -> None:
    """It has no such thread, and its signals must not ring the parent's."""
    global _shared, _users, _lock
    _shared, _users, _lock = None, 0, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_forked_child)
