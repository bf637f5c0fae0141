"""Makes SIGINT a press, and carries a stop into the code that blocks the main thread."""

import _thread
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import NamedTuple

from truffle_magic.core.work import Waiting
from truffle_magic.stop import user_code
from truffle_magic.stop.handlers import watching_handlers
from truffle_magic.stop.listener import Listener, listening
from truffle_magic.stop.owner import acting_for
from truffle_magic.stop.scope import Scope

# Gets our handler run whatever the code has done to SIGINT. A stray one does no harm.
_NUDGE = getattr(signal, "SIGWINCH", signal.SIGINT)
_SECONDS_TO_REACT = 2.0
_CPU_SECONDS_OF_WORK = 0.3  # Our own nudges use some.

_nested: list["_MainThread"] = []
"""Outermost first, as when a cell calls `shell`. Only the last interrupts any code."""


class _Reading(NamedTuple):
    position: object
    time: float
    cpu: float

    @classmethod
    def of(cls, frame: FrameType) -> "_Reading":
        return cls((frame.f_code, frame.f_lasti), time.monotonic(), time.thread_time())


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
        undo.enter_context(user_code.set_aside())
        undo.enter_context(acting_for(None))  # What we start answers to this scope alone.
        if on_main_thread:
            _MainThread(scope, undo.enter_context(listening())).install(undo)
        yield


class _MainThread:
    """The main thread's work, and the listener's attendant."""

    def __init__(self, scope: Scope, listener: Listener) -> None:
        self._scope, self._listener = scope, listener
        self._outer_sections = user_code.open_sections()
        self._delivered = False
        self._heard = False
        """The listener has counted the SIGINT whose handler has yet to run."""
        self._had_sigint = False
        self._echo_is_due = False
        """The next SIGINT is our own, and no press."""
        self.unmoved: _Reading | None = None
        """From when the code's own handler returned, until the code has moved on."""

    def install(self, undo: ExitStack) -> None:
        _nested.append(self)
        undo.callback(_nested.remove, self)
        for number in {signal.SIGINT, _NUDGE}:
            before = signal.signal(number, self._handle)
            undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            if isinstance(before, EarlyPress) and before.pressed:
                self._scope.press()
        if len(_nested) == 1:
            undo.enter_context(watching_handlers(_note_return))
        undo.enter_context(self._listener.serving(self))
        undo.enter_context(user_code.after_each_call(self._take_back_sigint))
        self._scope.add(self)

    @property
    def waiting(self) -> Waiting | None:
        if not (self.stopping and self._runs_user_code and _nested[-1:] == [self]):
            return None
        if self._delivered:
            return Waiting(("the code's clean-up",), self._scope.deadline)
        return Waiting(("a long call to return",))

    def end(self, grace: float) -> None:
        self._listener.wake()
        for outer, inner in zip(nested := _nested.copy(), nested[1:], strict=False):
            if outer is self:
                inner._scope.press()

    async def settle(self) -> None:
        pass  # Whoever awaits this is running on the main thread, so the code has let go of it.

    @property
    def stopping(self) -> bool:
        return self._scope.signal.aborted

    def listen(self) -> None:
        numbers = self._listener.arrivals()
        self._heard |= signal.SIGINT in numbers
        self._count(numbers.count(signal.SIGINT))

    def nudge(self) -> bool:
        """With SIGINT if possible, since libraries such as polars break off for that alone."""
        if not ((self._owed or self.unmoved) and self.stopping and self._runs_user_code):
            return False
        handler = signal.getsignal(signal.SIGINT)
        if callable(handler) and handler != self._handle and self._had_sigint:
            self._delivered = True  # To a handler that may be saving, which gets the grace too.
            if not (self._scope.overdue or self.unmoved):
                return False
            number = _NUDGE
        elif not callable(handler) or self.unmoved:
            number = _NUDGE
        elif self._echo_is_due:
            return False
        else:
            number, self._echo_is_due, self._had_sigint = signal.SIGINT, True, True
        if hasattr(signal, "pthread_kill"):
            # This thread alone: the process group may hold a server of the user's.
            signal.pthread_kill(threading.main_thread().ident or 0, number)
        else:
            _thread.interrupt_main()
        return True

    @property
    def _runs_user_code(self) -> bool:
        return bool(user_code.open_sections() - self._outer_sections)

    @property
    def _owed(self) -> bool:
        # Only once until the grace is over, so that the code's own clean-up can run.
        return self.stopping and (not self._delivered or self._scope.overdue)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            self.listen()
            if not self._heard:  # The wake-up socket is not in use.
                self._count(1)
            self._heard = False
        if frame and user_code.can_interrupt(frame) and (self._owed or self._ignores_it(frame)):
            self._delivered, self.unmoved = True, None
            user_code.interrupt(frame, final=self._scope.overdue)

    def _ignores_it(self, frame: FrameType) -> bool:
        """Code that waits on at the very point where its handler ran is not saving anything."""
        if (then := self.unmoved) is None:
            return False
        now = _Reading.of(frame)
        if now.position != then.position or now.cpu > then.cpu + _CPU_SECONDS_OF_WORK:
            self.unmoved = None
            return False
        return now.time > then.time + _SECONDS_TO_REACT

    def _count(self, sigints: int) -> None:
        if sigints > self._echo_is_due:
            (_nested or [self])[0]._scope.press()
            self._scope.press()
        if sigints:
            self._had_sigint, self._echo_is_due = True, False

    def _take_back_sigint(self) -> None:
        self.unmoved = None
        signal.signal(signal.SIGINT, self._handle)


def _note_return(frame: FrameType | None) -> None:
    if frame and _nested:
        _nested[-1].unmoved = _Reading.of(frame)


def _reset_in_forked_child() -> None:
    """A worker's copy of the handler would stop its copy of a cell, and through it our commands."""
    if _nested:
        _nested.clear()
        signal.signal(_NUDGE, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(-1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_forked_child)
