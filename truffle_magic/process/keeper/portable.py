"""Processes as psutil shows them, on macOS and Windows. It cannot tell what a signal will do."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from .tree import SHELLS, WRAPPERS, Process

_REACTION = 0.25  # A process that a signal has not woken by now is ignoring it.
_START_UP = 0.02  # CPU seconds, under which a process may still be loading.


class PortableProcess(Process):
    def __init__(self, pid: int) -> None:
        self._handle = handle = psutil.Process(pid)
        self._steps: Iterator[None] = iter(())
        with handle.oneshot():
            self.pid, self.parent, self.born = pid, handle.ppid(), handle.create_time()
            self.name, status = handle.name(), handle.status()
        self.alive = status != psutil.STATUS_ZOMBIE
        self._stopped = status == psutil.STATUS_STOPPED
        self.still = self._stopped or self.name not in SHELLS | WRAPPERS
        if sys.platform != "win32":
            self.group, self.session = os.getpgid(pid), os.getsid(pid)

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
        if self.program() in SHELLS | WRAPPERS:  # Any other's waking would pass for a handler.
            super().suspend()

    def interrupt(self) -> None:
        self._steps = self._escalate()
        self.follow_up()

    def follow_up(self) -> None:
        with suppress(psutil.Error):
            next(self._steps, None)

    def _escalate(self) -> Iterator[None]:
        """Send SIGINT, then harder signals for as long as it sleeps through them."""
        if sys.platform == "win32":
            raise NotImplementedError
        if self._stopped or sum(self._handle.cpu_times()) < _START_UP:
            self.send(signal.SIGCONT)
            until = time.monotonic() + _REACTION
            while not self._activity() and time.monotonic() < until:
                yield  # Let it fall asleep, or its stir passes for a handler.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            before, until = self._activity(), time.monotonic() + _REACTION
            self.send(number, signal.SIGCONT)
            while time.monotonic() < until:
                yield
            if not before or self._activity() != before:
                return

    def _activity(self) -> object:
        """A value that changes when the process runs, or None unless it is asleep."""
        # On macOS, every process reads as running.
        if psutil.MACOS or self._handle.status() == psutil.STATUS_SLEEPING:
            return self._handle.num_ctx_switches(), self._handle.cpu_times()
        return None
