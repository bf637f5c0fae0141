"""A tree in a Windows Job Object, which also ends with the kernel. Untested.

Windows has no gentle signal for a process without a console, so a stop ends the tree at once.
"""

# ruff: noqa: E402 (the assertion tells mypy to skip this module elsewhere)

import sys

assert sys.platform == "win32"

import ctypes
import math
import msvcrt
import subprocess
import time
from collections.abc import Callable
from ctypes import wintypes

import psutil

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.work import Waiting
from truffle_magic.process.exit import Exit
from truffle_magic.process.spec import CommandSpec, input_file

_CREATE_SUSPENDED = 0x4
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x100 | 0x1
_INTERRUPTED = 130
_POLL_SECONDS = 0.005

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = _kernel32.OpenProcess.restype = wintypes.HANDLE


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


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Supervised:
    """There is no supervisor's process to outlive the kernel, so `record` is of no use."""

    def __init__(self, spec: CommandSpec, record: str = "") -> None:
        assert spec.launch
        launch = spec.launch
        if spec.tty or spec.stdin:
            raise TruffleError("Windows has no terminal to give a command. Drop --tty and --stdin.")
        self.waiting: Waiting | None = None
        self.notes: tuple[str, ...] = ()
        self.status, self.keyboard = "", None
        self._stopped = False
        self._time_limit = time.monotonic() + (spec.timeout or math.inf)
        self._job = wintypes.HANDLE(_checked(_kernel32.CreateJobObjectW(None, None)))
        limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
        _checked(
            _kernel32.SetInformationJobObject(
                self._job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
        )
        with input_file(launch.input) as script:
            # Suspended, so that it starts nothing before it is in the job.
            self._shell = subprocess.Popen(
                launch.argv,
                stdin=script,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                cwd=launch.cwd,
                env=launch.env,
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
            )
        self.pid = self._shell.pid
        handle = wintypes.HANDLE(_kernel32.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, self.pid))
        try:
            _checked(_kernel32.AssignProcessToJobObject(self._job, handle))
        except OSError:
            self._shell.kill()
            raise
        finally:
            _kernel32.CloseHandle(handle)
        psutil.Process(self.pid).resume()
        assert self._shell.stdout is not None
        self._output = self._shell.stdout

    def end(self, grace: float) -> None:
        self._stopped = True
        if self._shell.returncode is not None:
            _kernel32.TerminateJobObject(self._job, _INTERRUPTED)

    def pump(self, write: Callable[[bytes, bytes, bytes], object]) -> Exit:
        stopped = timed_out = False
        while self._shell.poll() is None:
            stopped, timed_out = self._stopped, time.monotonic() > self._time_limit
            if stopped or timed_out:
                _kernel32.TerminateJobObject(self._job, _INTERRUPTED)
                self._shell.wait()
            elif data := self._available():
                write(data, data, b"")
            else:
                time.sleep(_POLL_SECONDS)
        if data := self._available():
            write(data, data, b"")
        return Exit(self._shell.returncode, stopped=stopped, timed_out=timed_out)

    def release(self, on_gone: Callable[[], object]) -> None:
        on_gone()  # Ending a job takes no time, so there is never anything to wait for.
        # The job stays open, so that background processes last as long as the kernel.
        with self._output:
            while self._output.read(1 << 16):
                pass

    def _available(self) -> bytes:
        pipe = wintypes.HANDLE(msvcrt.get_osfhandle(self._output.fileno()))
        size = wintypes.DWORD()
        _kernel32.PeekNamedPipe(pipe, None, 0, None, ctypes.byref(size), None)
        return self._output.read(size.value) if size.value else b""
