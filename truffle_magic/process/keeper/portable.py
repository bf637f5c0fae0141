"""Processes as psutil shows them, on macOS and Windows."""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil

from .tree import SHELLS, WRAPPERS, Process, Signals

if sys.platform == "darwin":
    from .darwin import pipes_of, signals_of
elif sys.platform != "win32":
    from .procfs import pipes_of, signals_of


class PortableProcess(Process):
    def __init__(self, pid: int) -> None:
        self._handle = handle = psutil.Process(pid)
        with handle.oneshot():
            self.pid, self.parent, self.born = pid, handle.ppid(), handle.create_time()
            self.name, status = handle.name(), handle.status()
        self.alive = status != psutil.STATUS_ZOMBIE
        self.still = status == psutil.STATUS_STOPPED or self.name not in SHELLS | WRAPPERS
        self._signals: Signals | None = None
        if sys.platform != "win32":
            self.group, self.session = os.getpgid(pid), os.getsid(pid)
            self._signals = signals_of(pid)
        self.forked = bool(self._signals and self._signals.forked)

    @classmethod
    def pids(cls) -> list[int]:
        return [pid for pid in psutil.pids() if pid]  # To `getsid`, 0 means the caller.

    @classmethod
    def look_up(cls, pid: int) -> "PortableProcess | None":
        with suppress(psutil.Error, OSError):
            return cls(pid)
        return None

    def program(self) -> str:
        program = os.path.basename(self.executable())
        return program if program in SHELLS else self.name

    def executable(self) -> str:
        with suppress(psutil.Error):
            return self._handle.exe()
        return ""

    def arguments(self) -> list[str]:
        with suppress(psutil.Error, OSError):
            return self._handle.cmdline()
        return []

    def age(self) -> float:
        return time.time() - self.born

    def environment(self) -> dict[str, str]:
        with suppress(psutil.Error, OSError):
            return self._handle.environ()
        return {}

    def cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            return float(sum(self._handle.cpu_times()[:4]))
        return 0

    def memory(self) -> int:
        with suppress(psutil.Error):
            return self._handle.memory_info().rss
        return 0

    def send(self, *numbers: int) -> None:
        with suppress(psutil.Error):
            for number in numbers:
                self._handle.send_signal(number)

    def kill(self) -> None:
        with suppress(psutil.Error):
            self._handle.kill()

    def suspend(self) -> None:
        # Of any other, the first thread to resume might take the signal, and not the main one.
        if self.program() in SHELLS | WRAPPERS:
            super().suspend()

    def ignores(self, number: int) -> bool:
        if sys.platform == "win32" or self._signals is None:
            return False
        # macOS lists SIGURG as ignored by default too. Only a shell has a reason to ignore it.
        if number == signal.SIGURG and self.program() not in SHELLS:
            return False
        return bool(self._signals.ignored >> (number - 1) & 1)

    def catches(self, number: int) -> bool:
        if self._signals is None:
            return super().catches(number)
        return bool(self._signals.caught >> (number - 1) & 1)

    def dies_of(self, number: int) -> bool:
        return bool(self._signals) and not (self.ignores(number) or self.catches(number))

    def pipes(self, *, writing: bool) -> dict[int, str]:
        if sys.platform != "win32" and not writing:
            # In doubt, it reads one, as during a command substitution.
            descriptors = pipes_of(self.pid)
            return dict.fromkeys([3] if descriptors is None else descriptors, "any")
        return super().pipes(writing=writing)
