"""Who wrote to the disk when. With a file's time, that tells whether the agent changed it.

Only root may ask the system who wrote a file. Anyone may read how much their own processes have
written, so we sample that, for the agent's processes and for the others that work in the project.
"""

import ctypes
import os
import sys
import time
from bisect import bisect_left
from contextlib import suppress
from typing import Literal

import psutil

from truffle_magic.core.filesystem import is_held, libc, real_path
from truffle_magic.process.detached import detached_from
from truffle_magic.undo.snapshots.scan import is_within

Side = Literal["agent", "other"]

SECOND = 10**9
COUNTS_EVERY_WRITE = sys.platform == "linux"
"""Elsewhere, what a process wrote is forgotten when it ends."""
_RUSAGE_V4, _RUSAGE_WORDS, _LOGICAL_WRITES = 4, 37, 29  # Of Apple's struct rusage_info_v4.
_MCP_SERVER = "TRUFFLE_MCP_SERVER"
_COARSE_CLOCK = 5  # The one that Linux stamps files with. It lags by up to 10 ms.


class Spans:
    """Stretches of time, added in order."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []

    def add(self, start: int, end: int) -> None:
        if self._ends and start <= self._ends[-1]:
            self._starts[-1], self._ends[-1] = min(start, self._starts[-1]), end
        else:
            self._starts.append(start)
            self._ends.append(end)

    def meets(self, start: int, end: int) -> bool:
        first = bisect_left(self._ends, start)
        return first < len(self._ends) and self._starts[first] <= end


class _Process:
    def __init__(self, handle: psutil.Process, side: Side, is_server: bool = False) -> None:
        self.handle, self.side, self.is_server = handle, side, is_server
        self.parent = handle.ppid()
        self.written = self.switches = 0


class Writers:
    def __init__(
        self, kernel: int, project: str, bystanders: list[int], claimed: list[int]
    ) -> None:
        self.kernel_is_users = False
        """The user's own cell is running."""
        self.others_are_unseen = False
        """The user has a job that we cannot follow, as on another machine."""
        self.agent_wrote, self.agent_lived = Spans(), Spans()
        self.kernel_wrote, self.others_wrote = Spans(), Spans()
        self.others_since = sys.maxsize
        """When the oldest process began, among the others that have written."""
        self._kernel, self._project = _Process(psutil.Process(kernel), "agent", True), project
        self._kernel_started = self._kernel.handle.create_time()
        self._server = _server_of(self._kernel)
        self._agents = set(claimed)
        self._known: dict[int, _Process | None] = dict.fromkeys(
            [os.getpid(), kernel, *(set(bystanders) - {self._server})]
        )
        self._is_first = True
        self._another_has_ended = False
        self._sampled = file_clock()
        self.sample()
        self.others_have_run()

    @property
    def kernel_lives(self) -> bool:
        return _lives(self._kernel.handle)

    def lives(self, pid: int) -> bool:
        return bool((process := self._known.get(pid)) and _lives(process.handle))

    @property
    def agent_lives(self) -> bool:
        return any(_lives(each.handle) for each in self._followed() if each.side == "agent")

    def claim(self, pid: int) -> None:
        """Its tree is the agent's, though it is old, or a cell of the user's is running."""
        self._agents.add(pid)
        self._assign(pid, "agent")

    def disclaim(self, pid: int) -> None:
        self._agents.discard(pid)
        self._assign(pid, "other")

    def _assign(self, pid: int, side: Side) -> None:
        if process := self._known.get(pid):
            process.side = side
            for child in [each for each in self._followed() if each.parent == pid]:
                self._assign(child.handle.pid, side)

    def sample(self) -> None:
        start, self._sampled = self._sampled, file_clock()
        pids = set(psutil.pids())
        wrote = {"other"} if self.kernel_is_users or self.others_are_unseen else set()
        if wrote:
            self.others_since = 0
        for pid in self._known.keys() - pids:
            gone = self._known.pop(pid)
            # What a process wrote last shows in its parent's count, unless we do not follow that.
            if gone and not (COUNTS_EVERY_WRITE and self._known.get(gone.parent)):
                wrote.add(gone.side)
            if gone and gone.side == "other":
                self._another_has_ended = True
        for pid in pids - self._known.keys():
            self._meet(pid)
        for process in (followed := self._followed()):
            if _has_written(process) and not self._is_first:
                wrote.add(process.side)
                if process.side == "other" and not process.is_server:
                    self.others_since = min(self.others_since, self._start_of(process))
        kernel_wrote = _has_written(self._kernel) and not self._is_first
        agent_lived = "agent" in wrote or any(each.side == "agent" for each in followed)
        for spans, holds in [
            (self.agent_wrote, "agent" in wrote),
            (self.agent_lived, agent_lived),
            (self.others_wrote, "other" in wrote),
            (self.kernel_wrote, kernel_wrote),
        ]:
            if holds:
                spans.add(start, time.time_ns())
        self._is_first = False

    def others_have_run(self) -> bool:
        """Since this was last asked. To make an empty file, a process need write nothing."""
        have_run, self._another_has_ended = self._another_has_ended, False
        for process in self._followed():
            if process.side == "other" and not process.is_server:
                with suppress(psutil.Error):
                    before, process.switches = process.switches, _switches(process.handle)
                    have_run |= process.switches != before
        return have_run

    def kernels_files(self) -> list[str]:
        """Those that it may have open for writing."""
        return [] if sys.platform == "win32" else open_for_writing(self._kernel.handle)

    def is_open_elsewhere(self, path: str) -> bool:
        if sys.platform == "win32":
            return is_held(path, remove=True)
        others = (each.handle for each in self._followed() if each.side == "other")
        return any(path in open_for_writing(handle) for handle in others)

    def _followed(self) -> list[_Process]:
        return [process for process in self._known.values() if process]

    def _meet(self, pid: int) -> _Process | None:
        if pid not in self._known:
            self._known[pid] = None
            with suppress(psutil.Error, ValueError):
                handle = psutil.Process(pid)
                if pid == self._server:  # It saves what the user types in the page.
                    self._known[pid] = _Process(handle, "other", is_server=True)
                elif side := self._side_of(handle):
                    self._known[pid] = _Process(handle, side)
        return self._known[pid]

    def _side_of(self, handle: psutil.Process) -> Side | None:
        if handle.pid in self._agents:
            return "agent"
        # Windows lists all processes to name one's parent, which old ones are not worth.
        is_old = sys.platform == "win32" and handle.create_time() < self._kernel_started
        parent_pid = 0 if is_old else handle.ppid()
        if self._kernel.handle.pid in (parent_pid, detached_from(handle)):
            is_users = self._is_first or self.kernel_is_users
            return "other" if is_users and _MCP_SERVER not in handle.environ() else "agent"
        if parent_pid and (parent := self._meet(parent_pid)) and not parent.is_server:
            return parent.side
        return "other" if is_within(_folder_of(handle), self._project) else None

    def _start_of(self, process: _Process) -> int:
        """Of the job that it is a step of. The system gives it to the second."""
        while (parent := self._known.get(process.parent)) and not parent.is_server:
            process = parent
        return int(process.handle.create_time() - 1) * SECOND


def file_clock() -> int:
    """No later than the time that a file would get now."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_COARSE_CLOCK)
    return time.time_ns() - SECOND // 50


def _has_written(process: _Process) -> bool:
    before = process.written
    with suppress(psutil.Error):
        if sys.platform == "linux":
            counts = process.handle.io_counters()
            # A server writes to its sockets all the time, so only what reaches the disk counts.
            process.written = counts.write_bytes + (0 if process.is_server else counts.write_chars)
        elif sys.platform == "win32":
            process.written = process.handle.io_counters().write_bytes
        elif process.is_server:
            usage = (ctypes.c_uint64 * _RUSAGE_WORDS)()
            libc().proc_pid_rusage(process.handle.pid, _RUSAGE_V4, usage)
            process.written = usage[_LOGICAL_WRITES]
        else:  # That count misses a page that is written twice, so to have run is enough.
            process.written = _switches(process.handle)
    return process.written != before


def _server_of(kernel: _Process) -> int:
    """On Windows, a virtual environment's python.exe only starts the real one, and waits."""
    if sys.platform == "win32":
        with suppress(psutil.Error):
            parent = psutil.Process(kernel.parent)
            if parent.cmdline()[1:] == kernel.handle.cmdline()[1:]:
                return parent.ppid()
    return kernel.parent


def _folder_of(handle: psutil.Process) -> str:
    """Windows keeps it as it was typed."""
    folder = handle.cwd()
    return real_path(folder) if folder and sys.platform == "win32" else folder


def open_for_writing(handle: psutil.Process) -> list[str]:
    try:
        return [file.path for file in handle.open_files() if getattr(file, "mode", "") != "r"]
    except psutil.Error:
        return []


def _switches(handle: psutil.Process) -> int:
    return sum(handle.num_ctx_switches())


def _lives(handle: psutil.Process) -> bool:
    try:
        return handle.is_running() and handle.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
