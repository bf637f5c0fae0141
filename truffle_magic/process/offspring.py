"""End the processes that Python code has started since some moment, and no others."""

from __future__ import annotations

import itertools
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from truffle_magic.process.keeper.procfs import LinuxProcess
from truffle_magic.process.keeper.tree import SHELLS
from truffle_magic.process.launch import LINEAGE_VARIABLE
from truffle_magic.process.tether import KEEPER_CODE

_GRACE = 0.25
_KILL_PATIENCE = 2.0
_KERNEL = os.urandom(6).hex()
_generations = itertools.count()


class Offspring:
    """The processes that this one starts from now on, with their trees.

    A variable in the environment marks them, so those whose parent has gone are still known.
    """

    def __init__(self) -> None:
        self._earlier = set(psutil.pids())
        self._generation = next(_generations)
        self._closed_with: set[psutil.Process] | None = None
        os.environ[LINEAGE_VARIABLE] = f"{_KERNEL}-{self._generation}"

    def close(self) -> None:
        """From now on, only those that exist count, with their trees."""
        self._closed_with = self._find(lambda pid: False, set(), adopt_children=True)

    def end(self, spare: Callable[[int], bool] = lambda pid: False) -> None:
        """Interrupt them, kill what is left a moment later, and return when they are gone.

        A pid for which `spare` is true is left alone, with its tree. So are keepers, and the
        resource trackers and fork server that later pools rely on.
        """
        if (closed_with := self._closed_with) == set():
            return
        known = self._freeze(spare, closed_with or set(), adopt_children=closed_with is None)
        try:
            # SIGINT first: a killed pool worker never releases the lock of its queue, and
            # closing that pool would then hang. Shells get no chance to run their next command.
            for process in known:
                _send(process, signal.SIGINT if _may_unwind(process) else None)
        finally:
            for process in known:
                _set_running(process, True)
        _wait(known, _GRACE)
        # Not our own new children: a pool that is still open replaces its workers for ever.
        known = self._freeze(spare, known, adopt_children=False)
        for process in known:
            _send(process, None)
        _wait(known, _KILL_PATIENCE)

    def _freeze(
        self, spare: Callable[[int], bool], known: set[psutil.Process], *, adopt_children: bool
    ) -> set[psutil.Process]:
        """Suspend them until no more turn up, since they may be forking."""
        frozen: set[psutil.Process] = set()
        give_up = time.monotonic() + _KILL_PATIENCE
        while found := self._find(spare, known | frozen, adopt_children) - frozen:
            for process in found:
                _set_running(process, False)
            frozen |= found
            if time.monotonic() > give_up:
                break
        return frozen

    def _find(
        self, spare: Callable[[int], bool], known: set[psutil.Process], adopt_children: bool
    ) -> set[psutil.Process]:
        children: dict[int, list[psutil.Process]] = {}
        for pid in set(psutil.pids()) - self._earlier:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                children.setdefault(process.ppid(), []).append(process)
        new = {process.pid for family in children.values() for process in family}
        pending = [process for process in known if _alive(process)]
        for parent, family in children.items():
            if parent == os.getpid():
                family = [p for p in family if not _is_fork_server(p.pid) and not _is_helper(p)]
            elif parent not in new and not _is_below_us(parent):
                pending += filter(self._is_marked, family)
                continue
            elif not _is_fork_server(parent):
                continue
            pending += family if adopt_children else ()
        found: set[psutil.Process] = set()
        for process in pending:
            if process not in found and not spare(process.pid):
                found.add(process)
                pending += children.get(process.pid, ())
        return set(filter(_alive, found))

    def _is_marked(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            kernel, _, generation = process.environ().get(LINEAGE_VARIABLE, "").partition("-")
            return kernel == _KERNEL and int(generation) >= self._generation
        return False


def _is_helper(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        argv = process.cmdline()
        return KEEPER_CODE in argv or any("resource_tracker import main" in word for word in argv)
    return False


def _is_fork_server(pid: int) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pid)  # Its workers have the same command line, but not parent.
        started_as = " ".join(process.cmdline())
        return process.ppid() == os.getpid() and "multiprocessing.forkserver import" in started_as
    return False


def _is_below_us(pid: int) -> bool:
    with suppress(psutil.Error):
        return any(parent.pid == os.getpid() for parent in psutil.Process(pid).parents())
    return False


def _may_unwind(process: psutil.Process) -> bool:
    if sys.platform == "linux":
        reading = LinuxProcess.look_up(process.pid)
        return bool(reading and reading.catches(signal.SIGINT) and reading.program() not in SHELLS)
    with suppress(psutil.Error):
        return os.name == "posix" and process.name() not in SHELLS
    return False


def _send(process: psutil.Process, number: int | None) -> None:
    """Send a signal, or kill if it is None. A reused pid gets nothing."""
    if sys.platform == "linux":
        if (reading := LinuxProcess.look_up(process.pid)) and process.is_running():
            reading.send(number or signal.SIGKILL)
    else:
        with suppress(psutil.Error):
            process.send_signal(number) if number else process.kill()


def _set_running(process: psutil.Process, running: bool) -> None:
    if sys.platform == "linux":
        _send(process, signal.SIGCONT if running else signal.SIGSTOP)
    else:
        with suppress(psutil.Error):
            process.resume() if running else process.suspend()


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _wait(processes: set[psutil.Process], seconds: float) -> None:
    # Not `psutil.wait_procs`: that reaps, which would take the exit status from its owner.
    until = time.monotonic() + seconds
    while any(map(_alive, processes)) and time.monotonic() < until:
        time.sleep(0.002)
