"""Marks code that is not ours, which may block the event loop and so needs an exception to stop."""

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import anyio

from truffle_magic.core.abort import Aborted

MODEL_CODE = "<ipython-tool-"
"""How the file name of the model's code starts. Libraries such as numba know a cell by this."""

# An exception thrown into one of these could leave the loop, or a cancel scope, half updated.
_MACHINERY = {asyncio.__name__, anyio.__name__, contextlib.__name__, __name__.partition(".")[0]}
STOPS = (KeyboardInterrupt, Aborted, asyncio.CancelledError)


@dataclass(eq=False)
class _Section:
    task: asyncio.Task[object] | None
    statement: CodeType | None


_section: ContextVar[_Section | None] = ContextVar("user_code", default=None)
_open_sections: set[_Section] = set()
_after_each: list[Callable[[], object]] = []


@contextlib.contextmanager
def user_code(statement: CodeType | None = None) -> Iterator[None]:
    """Mark the block, and the tasks that it starts for as long as it lasts.

    Given a `statement` of a plain cell, only that is marked, and not what IPython does around it.
    """
    _open_sections.add(section := _Section(_current_task(), statement))
    token = _section.set(section)
    try:
        yield
    finally:
        _section.reset(token)
        _open_sections.remove(section)
        if sys.gettrace() is _leave_new_frames_alone:
            sys.settrace(None)
        if not statement and _after_each and threading.current_thread() is threading.main_thread():
            _after_each[-1]()


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """For our own code, called by the user's, which ends a stop's work in its own way."""
    token = _section.set(None)
    try:
        yield
    finally:
        _section.reset(token)


@contextlib.contextmanager
def after_each_call(callback: Callable[[], object]) -> Iterator[None]:
    _after_each.append(callback)
    try:
        yield
    finally:
        _after_each.remove(callback)


def open_sections() -> set[_Section]:
    return _open_sections.copy()


def is_here() -> bool:
    return _section.get() in _open_sections


def can_interrupt(frame: FrameType) -> bool:
    """Whether a signal handler on top of `frame` may call `interrupt`."""
    may_raise_here = not _is_machinery(frame) or bool(frame.f_globals.get("SAFE_TO_INTERRUPT"))
    return is_here() and may_raise_here and _frames_of_user_code(frame) is not None


def can_take_keyboard_interrupt(frame: FrameType) -> bool:
    """Whether one that is raised on top of `frame` would reach the code, and not the event loop."""
    return is_here() and _is_in_our_task() and _frames_of_user_code(frame) is not None


def interrupt(frame: FrameType, *, final: bool) -> None:
    """Raise in the user's code, and again where it catches that and goes on.

    At first, handlers run to their end. The model's own next line is kept from running. The user's
    code may catch an interrupt on purpose, to return what it has, so only its loop is kept from
    going round again. If `final`, no next line of any code runs, a handler's included.
    """
    # A KeyboardInterrupt that leaves a task ends the event loop, and we catch it only in our own.
    interruption = KeyboardInterrupt if _is_in_our_task() else Aborted
    if sys.gettrace() in (None, _leave_new_frames_alone):  # Else a debugger is at work.
        for caller in _frames_of_user_code(frame) or ():
            if final or caller.f_code.co_filename.startswith(MODEL_CODE):
                caller.f_trace = _raising_at_next_line(interruption, final)
            elif caller.f_globals.get("__name__") == "__main__":
                caller.f_trace = _raising_at_next_line(interruption, final, caller.f_lasti)
        sys.settrace(_leave_new_frames_alone)
    if final or not is_handling_a_stop():
        raise interruption


def _frames_of_user_code(frame: FrameType | None) -> list[FrameType] | None:
    """From the top of the stack down to its statement, or to the event loop that runs its task.

    None if that statement is not running.
    """
    section, frames = _section.get(), []
    statement = section.statement if section and _is_in_our_task() else None
    while frame and (statement or frame.f_globals is not vars(asyncio.events)):
        if not _is_machinery(frame):
            frames.append(frame)
        if frame.f_code is statement:
            return frames
        frame = frame.f_back
    return None if statement else frames


def _is_in_our_task() -> bool:
    section = _section.get()
    return section is not None and _current_task() is section.task


def _current_task() -> asyncio.Task[object] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # A terminal runs a cell with no event loop.
        return None


def _raising_at_next_line(
    interruption: type[BaseException], final: bool, up_to: int = sys.maxsize
) -> Any:
    """Lines past the instruction `up_to` run on."""
    entering_handler = False

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal entering_handler
        is_due = event == "line" and not entering_handler and frame.f_lasti <= up_to
        if is_due and (final or not is_handling_a_stop()):
            raise interruption
        # The line after an exception may be a `with`, whose exit must run.
        entering_handler = event == "exception"
        return trace

    return trace


def _leave_new_frames_alone(frame: FrameType, event: str, argument: object) -> None:
    return None


def is_handling_a_stop() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, STOPS):
        error = error.__context__
    return error is not None


def _is_machinery(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _MACHINERY
