"""The threads that work for one scope. A stop cannot end them, so it names them."""

import functools
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from types import FrameType
from weakref import WeakKeyDictionary

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_MOST_NAMED = 5


class Threads:
    def __init__(self) -> None:
        self._started: WeakKeyDictionary[threading.Thread, bool] = WeakKeyDictionary()
        """Whether the user's own code started each."""
        self._borrowed: dict[object, int] = {}
        self.jobs: dict[int, object] = {}
        """The job that each thread of a pool is running for the scope."""

    def add(self, thread: threading.Thread, starter: FrameType) -> None:
        self._started[thread] = _is_users(starter)

    @contextmanager
    def borrowing(self) -> Iterator[None]:
        """For the block, the current thread works for the scope."""
        key = object()
        self._borrowed[key] = threading.get_ident()
        try:
            yield
        finally:
            del self._borrowed[key]

    def idents(self) -> set[int]:
        return self._at_work() | {thread.ident or 0 for thread in self._alive()}

    def main_stack(self) -> list[tuple[FrameType, int]]:
        """Its frames and their instructions, if it works for the scope. Safe in a handler."""
        main = threading.main_thread().ident or 0
        if main not in self._at_work():
            return []
        return [(f, f.f_lasti) for f, _ in traceback.walk_stack(sys._current_frames()[main])]

    def running_jobs(self) -> list[str]:
        return [name_of(job) for job in self.jobs.copy().values()]

    def running(self) -> list[str]:
        """Not a library's idle helpers, such as a progress bar's monitor."""
        frames, at_work, names = sys._current_frames(), self._at_work(), []
        for thread in self._alive():
            if thread.ident in frames and thread.ident not in at_work:
                stack = traceback.walk_stack(frames[thread.ident or 0])
                if self._started[thread] or any(_is_users(frame) for frame, _ in stack):
                    names.append(thread.name)
        return names

    def _at_work(self) -> set[int]:
        return {*self._borrowed.copy().values(), *self.jobs.copy()}

    def _alive(self) -> list[threading.Thread]:
        return [t for t in threading.enumerate() if t in self._started]


def _is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not (
        file.startswith((_STANDARD_LIBRARY, "<frozen"))
        or "-packages" in file
        or str(frame.f_globals.get("__name__")).startswith("truffle_magic.")
    )


def innermost(function: object) -> object:
    """Without the wrappers of `functools.partial` and `asyncio.to_thread`."""
    while type(function) is functools.partial:
        runs_in_context = type(getattr(function.func, "__self__", None)) is Context
        function = function.args[0] if runs_in_context and function.args else function.func
    return function


def name_of(function: object) -> str:
    function = innermost(function)
    return str(getattr(function, "__name__", type(function).__name__))


def still_running(kinds: dict[str, list[str]]) -> list[str]:
    """One note, if any of the kinds has a name."""
    parts = [_counted(kind, names) for kind, names in kinds.items() if names]
    return [f"Still running after the stop: {'; '.join(parts)}."] if parts else []


def _counted(kind: str, names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(distinct[:_MOST_NAMED])
    if len(distinct) > _MOST_NAMED:
        listed += ", …"
    return f"{kind} {listed}" if len(names) == 1 else f"{len(names)} {kind}s ({listed})"
