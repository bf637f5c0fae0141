"""Sees what Python is about to open or write, through an audit hook. C passes it by."""

import functools
import mmap
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, NamedTuple

from truffle_magic.core.filesystem import real_entry, real_path

Listener = Callable[[str, bool], object]
"""Gets a real path, and whether all below it is meant too. It may raise, to refuse."""


class _Target(NamedTuple):
    path: int
    """Where it is among the event's arguments."""
    dir_fd: int | None = None
    follows_links: bool = False
    with_all_below: bool = False


_EVENTS = {
    "_winapi.CopyFile2": [_Target(1, follows_links=True)],
    "open": [_Target(0, follows_links=True)],
    "os.chmod": [_Target(0, 2, follows_links=True)],
    "os.chown": [_Target(0, 3, follows_links=True)],
    "os.link": [_Target(1, 3)],
    "os.mkdir": [_Target(0, 2)],
    "os.remove": [_Target(0, 1)],
    "os.rename": [_Target(0, 2, with_all_below=True), _Target(1, 3, with_all_below=True)],
    "os.rmdir": [_Target(0, 1)],
    "os.symlink": [_Target(1, 2)],
    "os.truncate": [_Target(0, follows_links=True)],
    "os.utime": [_Target(0, 3, follows_links=True)],
    "shutil.rmtree": [_Target(0, 1, with_all_below=True)],
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_listeners: list[Listener] = []
_open_listeners: list[Callable[[str, int], object]] = []


def hear_opens(listener: Callable[[str, int], object]) -> Callable[[], object]:
    """It gets each path, as given, with its flags. Returns a function that unhooks it."""
    _install()
    _open_listeners.append(listener)
    return lambda: _open_listeners.remove(listener)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _install()
    is_over = mmap.mmap(-1, 1)  # Shared with forked workers, which may go on to the user's jobs.

    def hear(path: str, with_all_below: bool) -> None:
        if not is_over[0]:
            listener(path, with_all_below)

    _listeners.append(hear)
    try:
        yield
    finally:
        is_over[0] = True
        _listeners.remove(hear)


@functools.cache
def _install() -> None:
    sys.addaudithook(_hear)  # For good, since Python has no way to remove one.


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if _open_listeners and event == "open" and isinstance(arguments[0], str | PurePath):
        for hear_open in _open_listeners.copy():
            hear_open(str(arguments[0]), arguments[2])
    if not _listeners or event not in _EVENTS or (event == "open" and not arguments[2] & _WRITING):
        return
    for target in _EVENTS[event]:
        path = _real_path(target, arguments)
        if path and not (event == "os.mkdir" and os.path.lexists(path)):
            for listener in _listeners.copy():
                listener(path, target.with_all_below)


def _real_path(target: _Target, arguments: tuple[Any, ...]) -> str | None:
    """None for a descriptor, which was heard of when opened, and for a call that will fail."""
    try:
        path = os.fsdecode(arguments[target.path])
        dir_fd = None if target.dir_fd is None else arguments[target.dir_fd]
        if dir_fd not in (None, -1) and not os.path.isabs(path):
            path = os.path.join(_path_of(dir_fd), path)
        if _is_device(path):
            return None
        return real_path(path) if target.follows_links else real_entry(str(PurePath(path)))
    except (OSError, TypeError, ValueError):
        return None


def _path_of(descriptor: Any) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _is_device(path: str) -> bool:
    if sys.platform == "win32":  # NUL, the console and named pipes.
        return os.path.abspath(path).startswith("\\\\.\\")
    return path.startswith(("/dev/", "/proc/")) and not path.startswith("/dev/shm/")
