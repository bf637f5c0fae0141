"""Makes SIGINT a press of Stop, and carries a stop into code that blocks the event loop."""

import _thread
import asyncio
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from truffle_magic.stop.scope import Scope
from truffle_magic.stop.user_code import can_interrupt, interrupt, user_code_is_running


class Interrupts:
    def __init__(self, stop: Scope | None = None) -> None:
        self.stop = stop or Scope()
        self.delivered = False
        """Whether user code has been told of the stop."""
        self._nudged = False
        self._arrivals: socket.socket | None = None
        self._lock = threading.RLock()

    @contextmanager
    def installed(self) -> Iterator[None]:
        # A subshell's thread gets no signals. The button still works there.
        if self._arrivals or threading.current_thread() is not threading.main_thread():
            yield
            return
        before = signal.signal(signal.SIGINT, self.handle)
        try:
            with _signal_arrivals() as self._arrivals:
                try:
                    yield
                finally:
                    with self._lock:
                        self._arrivals = None
        finally:
            signal.signal(signal.SIGINT, signal.SIG_DFL if before is None else before)

    def handle(self, number: int, frame: FrameType | None) -> None:
        nudged, self._nudged = self._nudged, False
        if not nudged:
            self.stop.press()
        if self._owed and frame and can_interrupt(frame):
            self.delivered = True
            interrupt(frame, final=self.stop.overdue)

    def nudge(self) -> None:
        """From another thread: have the handler run, if user code has yet to hear of the stop."""
        with self._lock:
            if not self._arrivals:
                return
            # Inside a long C call the handler has to wait, but the rest of the run need not.
            with suppress(BlockingIOError):
                if signal.SIGINT in self._arrivals.recv(4096) and not self.stop.signal.aborted:
                    self.stop.press()
            if self._owed and user_code_is_running():
                self._nudged = True
                if hasattr(signal, "pthread_kill"):
                    # This thread alone: the process group may hold a server of the user's.
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
                else:
                    _thread.interrupt_main()

    @property
    def _owed(self) -> bool:
        # Only once until the grace is over, so that the code's own clean-up can run.
        return self.stop.signal.aborted and (not self.delivered or self.stop.overdue)


@contextmanager
def _signal_arrivals() -> Iterator[socket.socket]:
    """A socket that gets each signal's number as it arrives, unless an event loop needs those."""
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        if (taken := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)
        try:
            with _waking_the_loop(reader):
                yield reader
        finally:
            if (current := signal.set_wakeup_fd(-1)) != writer.fileno():
                signal.set_wakeup_fd(current)


@contextmanager
def _waking_the_loop(reader: socket.socket) -> Iterator[None]:
    """A signal that reaches another thread, or comes just as the loop dozes off, wakes nothing."""

    def drain() -> None:
        with suppress(BlockingIOError):
            reader.recv(4096)

    with ExitStack() as undo:
        with suppress(RuntimeError):  # No loop is running, or it cannot watch a socket.
            loop = asyncio.get_running_loop()
            loop.add_reader(reader, drain)
            undo.callback(loop.remove_reader, reader)
        yield


def _reset_in_forked_child() -> None:
    """A worker's copy of the handler would stop its copy of a cell, and through it our commands."""
    if isinstance(getattr(signal.getsignal(signal.SIGINT), "__self__", None), Interrupts):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_forked_child)
