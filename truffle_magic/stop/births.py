"""Sees each thread, process and pool as it starts, and so knows who started it.

It wraps the standard library's public entry points, and only while someone is
`watching_births`. An audit hook could never be taken out again, and is not told a child's pid.
"""

import itertools
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from truffle_magic.core.abort import Aborted
from truffle_magic.core.patching import wrapped
from truffle_magic.process import landlock
from truffle_magic.process.trees import Trees
from truffle_magic.stop import dask, submissions
from truffle_magic.stop.owner import current_ledger, current_owner, hand_to
from truffle_magic.stop.scope import Scope

# Their workers take a KeyboardInterrupt for one failed job, and go on to the next.
_POOL_PACKAGES = ("multiprocessing", "concurrent", "joblib", "loky")
_SECONDS_FOR_FORCE = 0.5
_POLL_SECONDS = 0.02
_PRUNE_EVERY = 256

seen: set[int] = set()
"""The processes whose starter is known, whoever that is."""
starting: set[int] = set()
"""The threads whose latest child may not be among those yet."""
_scopes: WeakKeyDictionary[object, Scope] = WeakKeyDictionary()
_births = itertools.count(1)
_patches, _lock, _watchers = ExitStack(), threading.Lock(), 0


@contextmanager
def watching_births() -> Iterator[None]:
    global _watchers
    with _lock:
        if (_watchers := _watchers + 1) == 1:
            for target, name, wrapper in _WRAPPERS + submissions.wrappers():
                _patches.enter_context(wrapped(target, name, wrapper))
            _patches.enter_context(dask.watching_futures())
    try:
        yield
    finally:
        with _lock:
            if (_watchers := _watchers - 1) == 0:
                _patches.close()
                seen.clear()


def _start_thread(start: Any, thread: threading.Thread) -> None:
    hand_to(thread, starter=sys._getframe(2))
    start(thread)


def _open_process(init: Any, popen: Any, /, *args: Any, **options: Any) -> None:
    with _birth(popen) as trees:
        if trees:
            env = os.environ if options.get("env") is None else options["env"]
            options["env"] = {**env, **trees.env}
        if (ledger := current_ledger()) and ledger.writable:
            landlock.fenced(lambda: init(popen, *args, **options), ledger.writable)
        else:
            init(popen, *args, **options)


def _start_process(start: Any, process: BaseProcess) -> None:
    starter = str(sys._getframe(2).f_globals.get("__name__"))
    with _birth(process, is_worker=starter.partition(".")[0] in _POOL_PACKAGES):
        start(process)


@contextmanager
def _birth(child: object, *, is_worker: bool = False) -> Iterator[Trees | None]:
    ledger = current_ledger()
    trees = ledger.expect_process(is_worker=is_worker) if ledger else None
    starting.add(thread := threading.get_native_id())
    try:
        yield trees
    finally:
        if pid := getattr(child, "pid", None):
            seen.add(pid)
            if ledger and trees:
                _scopes[child] = ledger.scope
                trees.add(pid)
                ledger.note_birth()
        starting.discard(thread)
        if next(_births) % _PRUNE_EVERY == 0:
            seen.difference_update([pid for pid in seen.copy() if not psutil.pid_exists(pid)])


def _after_its_grace(method: Any, popen: subprocess.Popen[Any], *args: Any) -> Any:
    """Once interrupted, `subprocess` closes a child's pipes and kills it, in mid-checkpoint."""
    scope = _scopes.get(popen)
    if scope and scope.signal.aborted and isinstance(sys.exception(), KeyboardInterrupt | Aborted):
        # A little past the deadline, so that the stop kills it first, and can say that it did.
        while time.monotonic() < scope.deadline + _SECONDS_FOR_FORCE and popen.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                try:
                    popen.communicate(timeout=_POLL_SECONDS)  # Or a full pipe would block it.
                except (OSError, ValueError):
                    popen.wait(_POLL_SECONDS)
    return method(popen, *args)


def _system(system: Any, command: str) -> int:
    """C's `system` has the kernel ignore SIGINT while it waits, so the press would be lost."""
    if os.name != "posix" or not current_owner():
        return int(system(command))
    code = subprocess.call(command, shell=True)
    return -code if code < 0 else code << 8


_WRAPPERS: list[tuple[object, str, Callable[..., Any]]] = [
    (threading.Thread, "start", _start_thread),
    (subprocess.Popen, "__init__", _open_process),
    (subprocess.Popen, "__exit__", _after_its_grace),
    (subprocess.Popen, "kill", _after_its_grace),
    (BaseProcess, "start", _start_process),
    (os, "system", _system),
]
