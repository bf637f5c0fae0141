"""Starts processes that can write only where they are allowed to, through Linux's Landlock."""

import _thread
import contextvars
import ctypes
import functools
import os
import struct
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same on every architecture.
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_A_FOLDER = sum(1 << bit for bit in range(4, 14))

Paths = Callable[[], Iterable[str] | None]

writable: contextvars.ContextVar[Paths | None] = contextvars.ContextVar("writable", default=None)
"""Set during an agent's call. It gives the only paths below which a process may write."""


def is_available() -> bool:
    """Before its second version, it would refuse every move from one folder to another."""
    return _version() >= 2


def fenced(
    start: Callable[[], T], fence: Paths | None = None, linger: Callable[[], object] | None = None
) -> T:
    """Calls `start` on a thread of its own, since a thread can never shed a restriction.

    That thread then calls `linger`, while the caller goes on.
    """
    fence = fence or writable.get()
    if not (fence and is_available()) or (paths := fence()) is None:
        return start()

    outcome: Future[T] = Future()

    def restricted() -> None:
        try:
            _restrict_this_thread(paths)
            writable.set(None)
            outcome.set_result(start())
        except BaseException as error:
            outcome.set_exception(error)
        else:
            if linger:
                linger()

    # Not a Thread, whose Python frames a stop could interrupt with the process half started.
    (ended := _thread.allocate_lock()).acquire()
    outcome.add_done_callback(lambda _: ended.release())
    _thread.start_new_thread(contextvars.copy_context().run, (restricted,))
    ended.acquire()
    return outcome.result()


def _restrict_this_thread(paths: Iterable[str]) -> None:
    if sys.platform != "linux":
        raise NotImplementedError
    on_files = _WRITE_FILE | (_TRUNCATE if _version() >= 3 else 0)
    on_folders = on_files | _CHANGE_A_FOLDER
    ruleset = _call(_CREATE_RULESET, struct.pack("Q", on_folders), 8, 0)
    try:
        for path in paths:
            with suppress(OSError):  # It does not exist.
                handle = os.open(path, os.O_PATH)
                try:
                    rule = struct.pack(
                        "=Qi", on_folders if os.path.isdir(path) else on_files, handle
                    )
                    _call(_ADD_RULE, ruleset, 1, rule, 0)
                finally:
                    os.close(handle)
        _libc().prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


@functools.cache
def _version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if (result := int(_libc().syscall(*words))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
