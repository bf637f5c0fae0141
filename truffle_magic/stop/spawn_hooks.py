"""Sees each thread, process and pool as it starts, and enters it in its owner's ledger.

It wraps the standard library's entry points, and only while someone is `watching_spawns`. An audit
hook would not do: it is not told a child's pid, and cannot start the child behind the fence.
"""

import ctypes
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.process import BaseProcess
from types import SimpleNamespace
from typing import Any

import psutil

from truffle_magic.core.abort import Aborted
from truffle_magic.core.patching import wrapped
from truffle_magic.process import landlock
from truffle_magic.process.trees import MARK, Platform, Trees
from truffle_magic.stop.adapters import dask, os_system, pools
from truffle_magic.stop.clock import process_clock
from truffle_magic.stop.owner import claim, current_ledger, owner_of

# Their workers take a KeyboardInterrupt for one failed job, and go on to the next.
_POOL_PACKAGES = ("multiprocessing", "concurrent", "joblib", "loky")
_POSITION_OF_PREEXEC_FN = 6
_SECONDS_FOR_FORCE = 0.5
_POLL_SECONDS = 0.02
_PRUNE_EVERY = 256

_seen: set[int] = set()
"""The processes whose starter is known, whoever that is."""
_starting: set[int] = set()
"""The threads whose latest child may not be among those yet."""
_spawns = itertools.count(1)
_patches, _lock, _watchers = ExitStack(), threading.Lock(), 0


@contextmanager
def watching_spawns() -> Iterator[None]:
    global _watchers
    with _lock:
        _watchers += 1
        if _watchers == 1:
            for target, name, wrapper in _WRAPPERS + pools.wrappers():
                _patches.enter_context(wrapped(target, name, wrapper))
            _patches.enter_context(dask.watching_futures())
            _patches.enter_context(pools.watching_joblib())
    try:
        yield
    finally:
        with _lock:
            _watchers -= 1
            if _watchers == 0:
                _patches.close()
                _seen.clear()


class Unseen:
    """The current thread's children from now on that no wrapper sees, such as a bare fork's."""

    def __init__(self) -> None:
        self._thread, self._since = threading.get_native_id(), process_clock()
        self._earlier = self._children()

    def add_to(self, trees: Trees) -> None:
        born = self._children() - self._earlier
        if self._thread in _starting:
            return
        for pid in born - _seen:
            # A thread that ends leaves its children, however old, to another thread.
            process = Platform.look_up(pid)
            if process and process.born >= self._since:
                trees.add(pid)

    def _children(self) -> set[int]:
        """Only Linux tells."""
        with suppress(OSError), open(f"/proc/self/task/{self._thread}/children", "rb", 0) as file:
            return set(map(int, file.read().split()))
        return set()


def _start_thread(start: Any, thread: threading.Thread) -> None:
    ledger, starter = current_ledger(), sys._getframe(2)
    # An executor starts its threads with its first jobs, but they serve everyone.
    if ledger and starter.f_globals.get("__name__") != "concurrent.futures.thread":
        claim(thread)
        ledger.threads.add(thread, starter)
    start(thread)


def _open_process(init: Any, popen: Any, /, *args: Any, **options: Any) -> None:
    ledger = current_ledger()
    with _spawning(popen) as trees:
        if trees and len(args) <= _POSITION_OF_PREEXEC_FN:
            options |= _marking(options.get("env"), options.get("preexec_fn"), trees.env[MARK])
        if ledger and ledger.writable:
            start = partial(init, popen, *args, **options)
            landlock.fenced(start, ledger.writable, lambda: _wait_for_exit(popen.pid))
        else:
            init(popen, *args, **options)


def _wait_for_exit(pid: int) -> None:
    """A child that has asked to die with its parent, as Ray's do, dies with the starting thread."""
    if sys.platform == "linux":
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


def _marking(env: Mapping[Any, Any] | None, preexec_fn: Any, mark: str) -> dict[str, Any]:
    """The options that put the mark in a child's environment, by which its orphans are found."""

    def mark_then_prepare() -> None:
        os.putenv(MARK, mark)
        preexec_fn()

    if env is None and preexec_fn:  # It may set variables, which an `env` would override.
        return {"preexec_fn": mark_then_prepare}
    if env is None:
        return {"env": _inherited_environment() | {MARK: mark}}
    # An environment that the code has built from scratch is left as it is.
    is_a_copy = len(set(os.environ) & set(env)) > len(os.environ) / 2
    return {"env": {**env, MARK: mark}} if is_a_copy else {}


def _inherited_environment() -> dict[str, str]:
    """`os.environ` lacks what `os.putenv` and C libraries have set."""
    if os.name != "posix":
        return dict(os.environ)
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.pythonapi, "environ")
    found: dict[str, str] = {}
    for index in itertools.count():
        if not entries or entries[index] is None:
            break
        name, _, value = os.fsdecode(entries[index]).partition("=")
        if name:
            found.setdefault(name, value)
    return found


def _start_process(start: Any, process: BaseProcess) -> None:
    starter = str(sys._getframe(2).f_globals.get("__name__"))
    with _spawning(process, is_worker=starter.partition(".")[0] in _POOL_PACKAGES):
        start(process)


def _start_bare(start: Any, *args: Any, **options: Any) -> Any:
    """Where `Unseen` cannot tell, as on macOS."""
    if threading.get_native_id() in _starting:  # On behalf of a Popen or a Process.
        return start(*args, **options)
    child = SimpleNamespace(pid=None)
    with _spawning(child):
        result = start(*args, **options)
        child.pid = result[0] if isinstance(result, tuple) else result
    return result


@contextmanager
def _spawning(child: object, *, is_worker: bool = False) -> Iterator[Trees | None]:
    ledger, thread = current_ledger(), threading.get_native_id()
    trees = ledger.expect_process(is_worker=is_worker) if ledger else None
    _starting.add(thread)
    try:
        yield trees
    finally:
        if pid := getattr(child, "pid", None):
            _seen.add(pid)
            if ledger and trees:
                claim(child)
                trees.add(pid)
                ledger.note_spawn()
        _starting.discard(thread)
        if next(_spawns) % _PRUNE_EVERY == 0:
            _seen.difference_update([pid for pid in _seen.copy() if not psutil.pid_exists(pid)])


def _after_its_grace(method: Any, popen: subprocess.Popen[Any], *args: Any) -> Any:
    """Once interrupted, `subprocess` closes a child's pipes and kills it, in mid-checkpoint."""
    owner = owner_of(popen)
    scope = owner.ledger.scope if owner and owner.ledger else None
    if scope and scope.signal.aborted and isinstance(sys.exception(), KeyboardInterrupt | Aborted):
        # A little past the deadline, so that the stop kills it first, and can say that it did.
        while time.monotonic() < scope.deadline + _SECONDS_FOR_FORCE and popen.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                try:
                    popen.communicate(timeout=_POLL_SECONDS)  # Or a full pipe would block it.
                except (OSError, ValueError):
                    popen.wait(_POLL_SECONDS)
    return method(popen, *args)


def _signal_once(send: Any, popen: subprocess.Popen[Any], sig: int) -> None:
    """Code that passes its interrupt on, as Colab's ``!cmd`` does, would repeat the stop's own."""
    owner = owner_of(popen)
    if not (sig == signal.SIGINT and owner and owner.ledger and owner.ledger.interrupts(popen.pid)):
        send(popen, sig)


_WRAPPERS: list[tuple[object, str, Callable[..., Any]]] = [
    (threading.Thread, "start", _start_thread),
    (subprocess.Popen, "__init__", _open_process),
    (subprocess.Popen, "__exit__", _after_its_grace),
    (subprocess.Popen, "kill", _after_its_grace),
    (subprocess.Popen, "send_signal", _signal_once),
    (BaseProcess, "start", _start_process),
    (os, "system", os_system.system),
]
BARE_STARTS = [
    (os, name, _start_bare) for name in ("fork", "forkpty", "posix_spawn", "posix_spawnp")
]
if os.name == "posix" and not os.path.exists("/proc/thread-self/children"):
    _WRAPPERS += BARE_STARTS
