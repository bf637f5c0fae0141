"""Marks code that is not ours, which may block the event loop and so needs an exception to stop."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

import anyio

from truffle_magic.core.abort import Aborted

MODEL_CODE = "<python-"
"""How the file name of code from the model starts."""

# An exception thrown into one of these could leave the loop, or a cancel scope, half updated.
_MACHINERY = {asyncio.__name__, anyio.__name__, contextlib.__name__, __name__.partition(".")[0]}
_STOPS = (KeyboardInterrupt, Aborted, asyncio.CancelledError)

_section: ContextVar[object] = ContextVar("user_code", default=None)
_open_sections: dict[object, asyncio.Task[object] | None] = {}
_after_each: list[Callable[[], object]] = []


@contextlib.contextmanager
def user_code() -> Iterator[None]:
    """Mark the block, and the tasks that it starts for as long as it lasts."""
    section = object()
    _open_sections[section] = asyncio.current_task()
    token = _section.set(section)
    try:
        yield
    finally:
        _section.reset(token)
        del _open_sections[section]
        if sys.gettrace() is _leave_new_frames_alone:
            sys.settrace(None)
        for callback in (
            _after_each if threading.current_thread() is threading.main_thread() else ()
        ):
            callback()


@contextlib.contextmanager
def after_each_section(callback: Callable[[], object]) -> Iterator[None]:
    _after_each.append(callback)
    try:
        yield
    finally:
        _after_each.remove(callback)


def is_running() -> bool:
    return bool(_open_sections)


def can_interrupt(frame: FrameType) -> bool:
    """Whether a signal handler on top of `frame` may call `interrupt`."""
    return _section.get() in _open_sections and (
        not _is_machinery(frame) or bool(frame.f_globals.get("SAFE_TO_INTERRUPT"))
    )


def interrupt(frame: FrameType, *, final: bool) -> None:
    """Raise in the user's code, and again where it catches that and goes on.

    At first, handlers run to their end, and only the model's own next line is kept from running.
    If `final`, so is the next line of any code, a handler's included.
    """
    # A KeyboardInterrupt that leaves a task ends the event loop, and we catch it only in our own.
    ours = asyncio.current_task() is _open_sections[_section.get()]
    interruption = KeyboardInterrupt if ours else Aborted
    if sys.gettrace() in (None, _leave_new_frames_alone):  # Else a debugger is at work.
        for caller in _frames_of_user_code(frame):
            if final or caller.f_code.co_filename.startswith(MODEL_CODE):
                caller.f_trace = _raising_at_next_line(interruption, final)
        sys.settrace(_leave_new_frames_alone)
    if final or not is_handling_a_stop():
        raise interruption


def _frames_of_user_code(frame: FrameType | None) -> Iterator[FrameType]:
    """From the top of the stack down to the event loop that runs its task."""
    while frame and frame.f_globals is not vars(asyncio.events):
        if not _is_machinery(frame):
            yield frame
        frame = frame.f_back


def _raising_at_next_line(interruption: type[BaseException], final: bool) -> Any:
    entering_handler = False

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal entering_handler
        if event == "line" and not entering_handler and (final or not is_handling_a_stop()):
            raise interruption
        # The line after an exception may be a `with`, whose exit must run.
        entering_handler = event == "exception"
        return trace

    return trace


def _leave_new_frames_alone(frame: FrameType, event: str, argument: object) -> None:
    return None


def is_handling_a_stop() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, _STOPS):
        error = error.__context__
    return error is not None


def _is_machinery(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _MACHINERY
