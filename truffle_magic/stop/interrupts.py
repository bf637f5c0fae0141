"""Makes SIGINT a press, and carries a stop into the code that blocks the main thread."""

import _thread
import itertools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from signal import getsignal
from signal import signal as set_handler
from types import FrameType
from typing import Any, NamedTuple

from truffle_magic.core.patching import wrapped
from truffle_magic.core.work import Waiting
from truffle_magic.stop import user_code
from truffle_magic.stop.listener import Listener
from truffle_magic.stop.owner import acting_for, current_owner
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.signal_probe import presses

# Gets our handler run whatever the code has done to SIGINT. A stray one does no harm.
if sys.platform == "win32":
    _NUDGE = signal.SIGBREAK
else:
    _NUDGE = signal.SIGWINCH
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
            _MainThread(scope).install(undo)
        yield


def signal_main_thread(number: signal.Signals) -> None:
    """That thread alone: the process group may hold a server of the user's."""
    if sys.platform != "win32":
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    elif number == signal.SIGINT and callable(getsignal(number)):
        signal.raise_signal(number)  # Only this wakes `time.sleep`. With no handler, it is fatal.
    else:
        _thread.interrupt_main(number)


class _MainThread:
    """The main thread's work."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._listener: Listener = _nested[0]._listener if _nested else Listener()
        self._outer_sections: set[Any] | None = user_code.open_sections()
        """None once it has ended, and so may nudge no more."""
        self._delivered = False
        self._had_sigint = False
        self._echo_is_due = False
        """The next SIGINT is our own, and no press."""
        self._own_uncounted, self._own_is_due = 0, False
        """The SIGINTs that the code sends to itself are no presses either."""
        self._unmoved: _Reading | None = None
        """From when the code's own handler returned, until the code has moved on."""
        self._usual_nudge_handler = getsignal(_NUDGE)

    def install(self, undo: ExitStack) -> None:
        is_outermost = not _nested
        _nested.append(self)
        undo.callback(_nested.remove, self)
        before = set_handler(signal.SIGINT, self.handle)
        undo.callback(set_handler, signal.SIGINT, signal.SIG_DFL if before is None else before)
        if isinstance(before, EarlyPress) and before.pressed:
            self._scope.press()
        set_handler(_NUDGE, self.handle)
        undo.callback(self.give_back_nudge)
        if is_outermost:
            for module, name, wrapper in _WRAPPERS:
                if hasattr(module, name):
                    undo.enter_context(wrapped(module, name, wrapper))
            undo.enter_context(self._listener.running(_listen, _nudge))
        else:
            undo.callback(self._leave_listener)
        undo.enter_context(user_code.after_each_call(self._take_back_sigint))
        self._scope.add(self)

    def give_back_nudge(self) -> None:
        if getsignal(_NUDGE) == self.handle:  # Else the code has set a handler, which stays.
            set_handler(_NUDGE, self._usual_nudge_handler or signal.SIG_DFL)

    def _leave_listener(self) -> None:
        with self._listener.acting:
            self.listen()
            self._outer_sections = None
        self._listener.wake()

    @property
    def waiting(self) -> Waiting | None:
        if not (self.stopping and self._runs_user_code and _nested[-1:] == [self]):
            return None
        if self._delivered:
            return Waiting(("the code's clean-up",), self._scope.deadline)
        return Waiting(("a long call to return",))

    def end(self, grace: float) -> None:
        self._listener.wake()
        for outer, inner in itertools.pairwise(_nested.copy()):
            if outer is self:
                inner._scope.press()

    async def settle(self) -> None:
        pass  # Whoever awaits this is running on the main thread, so the code has let go of it.

    @property
    def stopping(self) -> bool:
        return self._scope.signal.aborted

    def listen(self) -> None:
        sigints = self._listener.arrivals().count(signal.SIGINT)
        own = min(sigints, self._own_uncounted)
        self._own_uncounted -= own
        self._count(sigints - own)

    def expect_own_sigint(self) -> None:
        if self._runs_user_code and callable(getsignal(signal.SIGINT)):
            self._own_uncounted += 1
            self._own_is_due = True

    def run_handler(self, handler: Any, number: int, frame: FrameType | None) -> None:
        is_own = self._own_is_due
        try:
            handler(number, frame)
        finally:
            self._own_is_due = False
        if frame and not is_own:
            self._unmoved = _Reading.of(frame)

    def nudge(self) -> bool:
        """With SIGINT if possible, since libraries such as polars break off for that alone."""
        if not ((self._owed or self._unmoved) and self.stopping and self._runs_user_code):
            return False
        handler = getsignal(signal.SIGINT)
        if callable(handler) and handler != self.handle and self._had_sigint:
            self._delivered = True  # To a handler that may be saving, which gets the grace too.
            if not (self._scope.overdue or self._unmoved):
                return False
            number = _NUDGE
        elif not callable(handler) or self._unmoved:
            number = _NUDGE
        elif self._echo_is_due:
            return False
        else:
            number, self._echo_is_due, self._had_sigint = signal.SIGINT, True, True
        signal_main_thread(number)
        return True

    @property
    def _runs_user_code(self) -> bool:
        outer = self._outer_sections
        return outer is not None and bool(user_code.open_sections() - outer)

    @property
    def _owed(self) -> bool:
        # Only once until the grace is over, so that the code's own clean-up can run.
        return self.stopping and (not self._delivered or self._scope.overdue)

    def handle(self, number: int, frame: FrameType | None) -> None:
        if number != signal.SIGINT:
            if callable(self._usual_nudge_handler) and not self.stopping:
                self._usual_nudge_handler(number, frame)
        elif self._own_is_due:
            self._own_is_due = False
            if frame and user_code.can_take_keyboard_interrupt(frame):
                raise KeyboardInterrupt
            self._count(1)  # It would end the event loop. ipykernel too cancels the cell instead.
        else:
            with self._listener.acting:  # It may have taken this signal, and not yet pressed.
                self.listen()
                if not self._listener.hears_signals():
                    self._count(1)
        if frame and user_code.can_interrupt(frame) and (self._owed or self._ignores_it(frame)):
            self._delivered, self._unmoved = True, None
            user_code.interrupt(frame, final=self._scope.overdue)

    def _ignores_it(self, frame: FrameType) -> bool:
        """Code that waits on at the very point where its handler ran is not saving anything."""
        then = self._unmoved
        if then is None:
            return False
        now = _Reading.of(frame)
        if now.position != then.position or now.cpu > then.cpu + _CPU_SECONDS_OF_WORK:
            self._unmoved = None
            return False
        return now.time > then.time + _SECONDS_TO_REACT

    def _count(self, sigints: int) -> None:
        is_a_press = sigints > self._echo_is_due
        if sigints:  # Before the press, which may have the listener send the next echo at once.
            self._had_sigint, self._echo_is_due = True, False
        if is_a_press:
            presses.by_sigint += 1
            (_nested or [self])[0]._scope.press()
            self._scope.press()

    def _take_back_sigint(self) -> None:
        self._unmoved = None
        set_handler(signal.SIGINT, self.handle)


def _listen() -> bool:
    innermost = _nested[-1]
    innermost.listen()
    return innermost.stopping or _nested[0].stopping


def _nudge() -> bool:
    return _nested[-1].nudge()


@dataclass(frozen=True)
class _Watched:
    """A SIGINT handler of the user's code, which must not swallow a stop."""

    as_given: Callable[[int, FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if _nested:
            _nested[-1].run_handler(self.as_given, number, frame)
        else:
            self.as_given(number, frame)


def _set_handler(original: Any, signalnum: int, handler: Any) -> Any:
    if signalnum == signal.SIGINT and callable(handler) and _nested and user_code.is_here():
        is_default = handler is signal.default_int_handler
        handler = _nested[-1].handle if is_default else _Watched(handler)
    return _as_the_code_sees_it(signalnum, original(signalnum, handler))


def _get_handler(original: Any, signalnum: int) -> Any:
    return _as_the_code_sees_it(signalnum, original(signalnum))


def _as_the_code_sees_it(number: int, handler: object) -> object:
    if isinstance(handler, _Watched):
        return handler.as_given
    if not (_nested and handler == _nested[-1].handle and user_code.is_here()):
        return handler
    if number == signal.SIGINT:
        return signal.default_int_handler
    return _nested[0]._usual_nudge_handler


def _raise_signal(original: Any, number: int = signal.SIGINT, /) -> None:
    _note_sent(number)
    original(number)


def _signal_thread(original: Any, thread: int, number: int, /) -> None:
    _note_sent(number)
    original(thread, number)


def _signal_process(original: Any, pid: int, number: int, /) -> None:
    if pid == os.getpid():
        _note_sent(number)
    original(pid, number)


def _signal_pidfd(original: Any, pidfd: int, number: int, /, *rest: Any) -> None:
    with suppress(OSError), open(f"/proc/self/fdinfo/{pidfd}") as about:
        is_our_folder = os.path.samefile(f"/proc/self/fd/{pidfd}", "/proc/self")
        if is_our_folder or f"Pid:\t{os.getpid()}\n" in about:
            _note_sent(number)
    original(pidfd, number, *rest)


def _note_sent(number: int) -> None:
    if number == signal.SIGINT and _nested and current_owner():
        _nested[-1].expect_own_sigint()


_WRAPPERS: list[tuple[object, str, Callable[..., Any]]] = [
    (signal, "signal", _set_handler),
    (signal, "getsignal", _get_handler),
    (signal, "raise_signal", _raise_signal),
    (_thread, "interrupt_main", _raise_signal),
    (signal, "pthread_kill", _signal_thread),
    (signal, "pidfd_send_signal", _signal_pidfd),
    (os, "kill", _signal_process),
]


def _reset_in_forked_child() -> None:
    """A worker's copy of the handler would stop its copy of a cell, and through it our commands."""
    if _nested:
        signal.set_wakeup_fd(-1)
    while _nested:
        main = _nested.pop()
        main.give_back_nudge()
        if getsignal(signal.SIGINT) == main.handle:
            set_handler(signal.SIGINT, signal.default_int_handler)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_forked_child)
