"""Makes SIGINT a press, and carries a stop into the code that blocks the main thread."""

import _thread
import os
import selectors
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Waiting
from truffle_magic.stop import user_code
from truffle_magic.stop.scope import Scope

# Gets our handler run whatever the code has done to SIGINT. A stray one does no harm.
_NUDGE = getattr(signal, "SIGWINCH", signal.SIGINT)
_NUDGE_SECONDS = 0.02


class EarlyPress:
    """The SIGINT handler from a cell's start until it has a scope, and again after that."""

    pressed = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.pressed = True


@contextmanager
def interruptible(scope: Scope) -> Iterator[None]:
    """A subshell's thread gets no signals, so there only the button works."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    with ExitStack() as undo:
        if on_main_thread:
            _MainThread(scope).install(undo)
        yield


class _MainThread:
    """The main thread's work. A second thread watches, since a handler waits for any C call."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._arrivals, self._bell = socket.socketpair()
        self._over = Milestone()
        self._delivered = False
        self._heard = False
        """The watcher has counted the SIGINT whose handler has yet to run."""
        self._had_sigint = False
        self._echo_is_due = False
        """The next SIGINT is our own, and no press."""

    def install(self, undo: ExitStack) -> None:
        for end in (self._arrivals, self._bell):
            undo.enter_context(end).setblocking(False)
        for number in {signal.SIGINT, _NUDGE}:
            before = signal.signal(number, self._handle)
            undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            if isinstance(before, EarlyPress) and before.pressed:
                self._scope.press()
        if (taken := signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(taken)  # An event loop needs it.
        watcher = threading.Thread(target=self._watch, name="truffle-stop", daemon=True)
        watcher.start()
        undo.callback(watcher.join)
        undo.callback(self._hang_up)
        undo.enter_context(user_code.after_each_section(self._take_back_sigint))
        self._scope.add(self)

    @property
    def waiting(self) -> Waiting | None:
        if not (self._scope.signal.aborted and user_code.is_running()):
            return None
        if self._delivered:
            return Waiting(("the code's clean-up",), self._scope.deadline)
        return Waiting(("a long call to return",))

    def end(self, grace: float) -> None:
        with suppress(OSError):
            self._bell.send(b"\0")

    async def settle(self) -> None:
        pass  # Whoever awaits this is running on the main thread, so the code has let go of it.

    @property
    def _owed(self) -> bool:
        # Only once until the grace is over, so that the code's own clean-up can run.
        return self._scope.signal.aborted and (not self._delivered or self._scope.overdue)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            self._listen()
            if not self._heard:  # The socket is not in use.
                self._count(1)
            self._heard = False
        if self._owed and frame and user_code.can_interrupt(frame):
            self._delivered = True
            user_code.interrupt(frame, final=self._scope.overdue)

    def _watch(self) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._arrivals, selectors.EVENT_READ)
            while self._listen():
                if self._owed and user_code.is_running():
                    self._nudge()
                    self._over.join(_NUDGE_SECONDS)  # Or each nudge's arrival brings the next.
                else:
                    selector.select(_NUDGE_SECONDS if self._scope.signal.aborted else None)

    def _listen(self) -> bool:
        """Count the signals that have arrived, on whichever thread. False once the cell is over."""
        try:
            numbers = self._arrivals.recv(4096)
        except BlockingIOError:
            return True
        self._heard |= signal.SIGINT in numbers
        self._count(numbers.count(signal.SIGINT))
        return bool(numbers)

    def _count(self, sigints: int) -> None:
        if sigints > self._echo_is_due:
            self._scope.press()
        if sigints:
            self._had_sigint, self._echo_is_due = True, False

    def _nudge(self) -> None:
        """With SIGINT if possible, since libraries such as polars break off for that alone."""
        handler = signal.getsignal(signal.SIGINT)
        if callable(handler) and handler != self._handle and self._had_sigint:
            self._delivered = True  # To a handler that may be saving, which gets the grace too.
            if not self._scope.overdue:
                return
            number = _NUDGE
        elif not callable(handler):
            number = _NUDGE
        elif self._echo_is_due:
            return
        else:
            number, self._echo_is_due, self._had_sigint = signal.SIGINT, True, True
        if hasattr(signal, "pthread_kill"):
            # This thread alone: the process group may hold a server of the user's.
            signal.pthread_kill(threading.main_thread().ident or 0, number)
        else:
            _thread.interrupt_main()

    def _take_back_sigint(self) -> None:
        signal.signal(signal.SIGINT, self._handle)

    def _hang_up(self) -> None:
        if (current := signal.set_wakeup_fd(-1)) != self._bell.fileno():
            signal.set_wakeup_fd(current)
        self._over.reach()
        self._bell.shutdown(socket.SHUT_WR)


def _reset_in_forked_child() -> None:
    """A worker's copy of the handler would stop its copy of a cell, and through it our commands."""
    if isinstance(getattr(signal.getsignal(_NUDGE), "__self__", None), _MainThread):
        signal.signal(_NUDGE, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_forked_child)
