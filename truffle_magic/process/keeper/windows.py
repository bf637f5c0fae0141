"""Processes on Windows: a job object holds a tree, and Ctrl-C stands in for SIGINT."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import wintypes
from typing import Any

import psutil

from .portable import PortableProcess
from .tree import RELAYS, SHELLS, Process, Tree, family, names_of

assert sys.platform == "win32"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tree import Watch

_SHELLS = SHELLS | {"cmd"}
_CONSOLE_HOST = "conhost"
_QUIET, _FLUSH, _POLL = 0.15, 0.2, 0.02
_TO_READ = 0x100000 | 0x1000  # SYNCHRONIZE, PROCESS_QUERY_LIMITED_INFORMATION
_TO_ASSIGN = 0x100 | 0x1  # PROCESS_SET_QUOTA, PROCESS_TERMINATE
_TO_START_A_THREAD = 0x400 | 0x20 | 0x10 | 0x8 | 0x2  # As CreateRemoteThread's page lists them.
_PROCESS_ID_LIST, _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 3, 9, 0x2000
_POINTER = ctypes.sizeof(ctypes.c_void_p)
_PARAMETERS_OFFSET = 4 * _POINTER  # In the PEB.
_CONSOLE_FLAGS_OFFSET, _IGNORES_CTRL_C = 16 + _POINTER, 1  # In RTL_USER_PROCESS_PARAMETERS.
_MAX_PIDS, _MAX_PATH = 4096, 32768

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_ntdll = ctypes.WinDLL("ntdll")
for _name in ("CreateJobObjectW", "CreateRemoteThread", "OpenProcess"):
    getattr(_kernel32, _name).restype = wintypes.HANDLE


class WindowsProcess(PortableProcess):
    def __init__(self, pid: int) -> None:
        # psutil lists every process of the system to tell one's parent or status.
        with _opened(pid, _TO_READ) as handle:
            self.alive = bool(_kernel32.WaitForSingleObject(handle, 0))
            self._handle = psutil.Process(pid)
            self.pid, self.born = pid, self._handle.create_time()
            self.parent = _basics(handle).parent
            path, size = ctypes.create_unicode_buffer(_MAX_PATH), wintypes.DWORD(_MAX_PATH)
            _kernel32.QueryFullProcessImageNameW(handle, 0, path, ctypes.byref(size))
        self._path = path.value
        self.name = os.path.basename(self._path).lower().removesuffix(".exe")
        self.group = self.session = -1
        self._signals = None

    def executable(self) -> str:
        return self._path

    def suspend(self) -> None:
        with suppress(psutil.Error, OSError):
            self._handle.suspend()

    def interrupt(self) -> None:
        """Run its Ctrl-C handlers on a new thread, as a console does.

        A console's own event would reach all that share it, such as the kernel and Jupyter.
        """
        try:
            with _opened(self.pid, _TO_START_A_THREAD) as handle:
                # A system library has one address in all processes of one architecture.
                if _is_32_bit(handle) != _is_32_bit(wintypes.HANDLE(-1)):
                    return self.kill()
                _enable_ctrl_c(handle)
                routine = ctypes.WinDLL("kernelbase").CtrlRoutine
                thread = _kernel32.CreateRemoteThread(handle, None, None, routine, None, 0, None)
                _kernel32.CloseHandle(wintypes.HANDLE(_checked(thread)))
        except OSError:
            self.kill()

    def hears_ctrl_c(self) -> bool:
        """Git's own programs hear of it only through their shell, which a stop suspends."""
        is_gits = os.path.exists(os.path.join(os.path.dirname(self.executable()), "msys-2.0.dll"))
        return not (is_gits or self.name in {*_SHELLS, _CONSOLE_HOST})


def end_gently(tree: Tree, watch: "Watch", heard: object = None) -> list[str]:
    """As in `ending`. Shells stay suspended until they are killed, so no script goes on."""
    frozen: set[Process] = set()
    while shells := {process for process in tree.find() if process.name in _SHELLS} - frozen:
        for shell in shells:
            shell.suspend()
        frozen |= shells
    found = tree.find()
    living = [each for each in found if isinstance(each, WindowsProcess) and each.hears_ctrl_c()]
    for process in reversed(living):
        process.interrupt()
    started = time.monotonic()
    while living := [process for process in living if process.now()]:
        names = names_of(set(living))
        if time.monotonic() >= watch.deadline:
            return names
        if time.monotonic() - started > _QUIET:
            watch.report_waiting(names)
        _unblock(living, found)
        watch.pause(_POLL)
    if any(process.name in RELAYS for process in found):
        watch.pause(_FLUSH)
    return []


def _unblock(living: list[WindowsProcess], found: list[Process]) -> None:
    """Kill the shells that they wait for. A wait for a child does not yield to Ctrl-C."""
    parents = {process.pid for process in living}
    for child in found:
        if child.parent in parents and child.name not in {*RELAYS, _CONSOLE_HOST}:
            below = family([child], found)
            if child.now() and set(below).isdisjoint(living):
                for process in below:
                    process.kill()


class JobObject:
    """No descendant can leave it, and Windows ends them all if this process dies."""

    def __init__(self) -> None:
        self._handle = wintypes.HANDLE(_checked(_kernel32.CreateJobObjectW(None, None)))
        limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
        size = ctypes.sizeof(limits)
        _checked(
            _kernel32.SetInformationJobObject(
                self._handle, _EXTENDED_LIMITS, ctypes.byref(limits), size
            )
        )

    def add(self, pid: int) -> None:
        with _opened(pid, _TO_ASSIGN) as process:
            _checked(_kernel32.AssignProcessToJobObject(self._handle, process))

    def pids(self) -> list[int]:
        members = _Members()
        _kernel32.QueryInformationJobObject(
            self._handle, _PROCESS_ID_LIST, ctypes.byref(members), ctypes.sizeof(members), None
        )
        found = map(WindowsProcess.look_up, members.pids[: members.listed])
        return [each.pid for each in found if each and each.alive and each.name != _CONSOLE_HOST]

    def close(self) -> None:
        """Kills what is left."""
        _kernel32.CloseHandle(self._handle)


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are used."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Members(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST."""

    _fields_ = (
        ("assigned", wintypes.DWORD),
        ("listed", wintypes.DWORD),
        ("pids", ctypes.c_size_t * _MAX_PIDS),
    )


class _Basics(ctypes.Structure):
    """PROCESS_BASIC_INFORMATION."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in ("status", "peb", "affinity", "priority", "pid", "parent")
    )


def _basics(handle: wintypes.HANDLE) -> _Basics:
    basics = _Basics()
    _ntdll.NtQueryInformationProcess(handle, 0, ctypes.byref(basics), ctypes.sizeof(basics), None)
    return basics


def _enable_ctrl_c(handle: wintypes.HANDLE) -> None:
    """Git's bash may give a program a group of its own, for which Windows turns Ctrl-C off.

    `SetConsoleCtrlHandler` turns it on only for its caller, so this clears the flag that it would.
    """

    def copy(function: Any, address: int, value: Any) -> None:
        size = ctypes.c_size_t(ctypes.sizeof(value))
        _checked(function(handle, ctypes.c_void_p(address), ctypes.byref(value), size, None))

    parameters, flags = ctypes.c_size_t(), wintypes.ULONG()
    copy(_kernel32.ReadProcessMemory, _basics(handle).peb + _PARAMETERS_OFFSET, parameters)
    copy(_kernel32.ReadProcessMemory, parameters.value + _CONSOLE_FLAGS_OFFSET, flags)
    if flags.value & _IGNORES_CTRL_C:
        flags.value ^= _IGNORES_CTRL_C
        copy(_kernel32.WriteProcessMemory, parameters.value + _CONSOLE_FLAGS_OFFSET, flags)


@contextmanager
def _opened(pid: int, access: int) -> Iterator[wintypes.HANDLE]:
    """While it is open, no other process gets that pid."""
    handle = wintypes.HANDLE(_checked(_kernel32.OpenProcess(access, False, pid)))
    try:
        yield handle
    finally:
        _kernel32.CloseHandle(handle)


def _is_32_bit(handle: wintypes.HANDLE) -> bool:
    answer = wintypes.BOOL()
    _checked(_kernel32.IsWow64Process(handle, ctypes.byref(answer)))
    return bool(answer)


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
