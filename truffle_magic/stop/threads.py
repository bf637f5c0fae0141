"""The threads that work for one scope. A stop cannot end them, so it names them."""

import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from weakref import WeakKeyDictionary

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Threads:
    def __init__(self) -> None:
        self._started: WeakKeyDictionary[threading.Thread, bool] = WeakKeyDictionary()
        """Whether the user's own code started each."""
        self._borrowed: dict[object, tuple[int, str | None]] = {}

    def add(self, thread: threading.Thread, starter: FrameType) -> None:
        self._started[thread] = _is_users(starter)

    @contextmanager
    def borrowing(self, job: str | None = None) -> Iterator[None]:
        """For the block, the current thread works for the scope, perhaps on a pool's `job`."""
        self._borrowed[key := object()] = threading.get_ident(), job
        try:
            yield
        finally:
            del self._borrowed[key]

    def idents(self) -> set[int]:
        borrowed = {ident for ident, _ in self._borrowed.copy().values()}
        return borrowed | {thread.ident or 0 for thread in self._alive()}

    def main_stack(self) -> list[tuple[FrameType, int]]:
        """Its frames and their instructions, if it works for the scope. Safe in a handler."""
        main = threading.main_thread().ident or 0
        if all(ident != main for ident, _ in self._borrowed.copy().values()):
            return []
        return [(f, f.f_lasti) for f, _ in traceback.walk_stack(sys._current_frames()[main])]

    def running_jobs(self) -> list[str]:
        return [job for _, job in self._borrowed.copy().values() if job]

    def running(self) -> list[str]:
        """Not a library's idle helpers, such as a progress bar's monitor."""
        frames = sys._current_frames()
        borrowed = {ident for ident, _ in self._borrowed.copy().values()}
        return [
            thread.name
            for thread in self._alive()
            if thread.ident not in borrowed and (top := frames.get(thread.ident or 0))
            if self._started[thread] or any(_is_users(f) for f, _ in traceback.walk_stack(top))
        ]

    def _alive(self) -> list[threading.Thread]:
        return [t for t in threading.enumerate() if t in self._started]


def _is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not (
        file.startswith((_STANDARD_LIBRARY, "<frozen"))
        or "-packages" in file
        or str(frame.f_globals.get("__name__")).startswith("truffle_magic.")
    )
