"""Processes as Linux's /proc shows them, and signals that cannot reach a reused pid."""

import _signal as signal  # type: ignore[import-not-found]
import io
import posix
import sys
import time

assert sys.platform != "win32"

from . import call_libc
from .tree import Process, Signals

_FORKED_WITHOUT_EXEC = 0x40


class LinuxProcess(Process):
    def __init__(self, pid: int, stat: bytes) -> None:
        head, _, rest = stat.rpartition(b") ")
        fields = rest.split()
        self.pid = pid
        self.name = head.partition(b"(")[2].decode(errors="replace")
        self.parent, self.group, self.session = int(fields[1]), int(fields[2]), int(fields[3])
        self.forked = bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
        self.born = int(fields[19])
        self.still, self.busy = fields[0] in b"TtDZ", fields[0] == b"R"
        self._threaded = int(fields[17]) > 1
        self._has_main_thread = fields[0] not in b"ZX"
        self.alive = self._has_main_thread or self._threaded
        self._blocked, self._ignored, self._caught = map(int, fields[29:32])
        self._ticks, self._pages = fields[11:15], fields[21]

    @classmethod
    def pids(cls) -> list[int]:
        return [int(name) for name in posix.listdir("/proc") if name.isdigit()]

    @classmethod
    def look_up(cls, pid: int) -> "LinuxProcess | None":
        stat = _read(pid, "stat", 4096)
        return cls(pid, stat) if stat else None

    def environment(self) -> dict[str, str]:
        entries = _read(self.pid, "environ", 1 << 21).decode(errors="surrogateescape")
        return dict(entry.partition("=")[::2] for entry in entries.split("\0"))

    def cpu_seconds(self) -> float:
        return sum(map(int, self._ticks)) / posix.sysconf("SC_CLK_TCK")

    def memory(self) -> int:
        return int(self._pages) * posix.sysconf("SC_PAGE_SIZE")

    def ignores(self, number: int) -> bool:
        return bool(self._ignored >> (number - 1) & 1)

    def catches(self, number: int) -> bool:
        return bool(self._caught >> (number - 1) & 1)

    def dies_of(self, number: int) -> bool:
        return not (self._ignored | self._caught | self._blocked) >> (number - 1) & 1

    def program(self) -> str:
        program = self.executable().rpartition("/")[2]
        return self.name if program in ("", "busybox", "coreutils") else program

    def executable(self) -> str:
        try:
            return posix.readlink(f"/proc/{self.pid}/exe").replace(" (deleted)", "")
        except OSError:
            return ""

    def arguments(self) -> list[str]:
        return _read(self.pid, "cmdline", 1 << 16).decode(errors="replace").split("\0")[:-1]

    def age(self) -> float:
        if sys.platform != "linux":
            raise NotImplementedError
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.born / posix.sysconf("SC_CLK_TCK")

    def heap(self) -> bytes:
        try:
            with open(f"/proc/{self.pid}/maps", "rb") as maps:
                spans = [line.split()[0] for line in maps if line.endswith(b"[heap]\n")]
            start, end = int(spans[0].split(b"-")[0], 16), int(spans[-1].split(b"-")[1], 16)
            with io.FileIO(f"/proc/{self.pid}/mem") as memory:
                return posix.pread(memory.fileno(), min(end - start, 1 << 26), start)
        except (OSError, IndexError):
            return b""

    def input(self) -> str:
        try:
            target = posix.readlink(f"/proc/{self.pid}/fd/0")
        except OSError:
            return ""
        return target if target.startswith("pipe:") else ""

    def open_input(self) -> io.FileIO | None:
        try:
            return io.FileIO(posix.open(f"/proc/{self.pid}/fd/0", posix.O_NONBLOCK))
        except OSError:
            return None

    def pipes(self, *, writing: bool) -> dict[int, str]:
        mode = posix.W_OK if writing else posix.R_OK
        found = {}
        try:
            for number in posix.listdir(f"/proc/{self.pid}/fd"):
                path = f"/proc/{self.pid}/fd/{number}"
                target = posix.readlink(path)
                if target.startswith("pipe:") and posix.lstat(path).st_mode >> 6 & mode:
                    found[int(number)] = target
        except OSError:
            pass  # It has ended, or belongs to another user.
        return found

    def send(self, *numbers: int) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        # The handle is taken before the identity is checked, so it cannot be a successor's.
        try:
            handle = posix.pidfd_open(self.pid)
        except (AttributeError, OSError):  # Before Linux 5.3, the check alone has to do.
            handle = None
        try:
            current = self.look_up(self.pid)
            for number in numbers if current == self else ():
                if current and current._sent_to_main_thread(number):
                    continue
                if handle is None:
                    posix.kill(self.pid, number)
                else:
                    signal.pidfd_send_signal(handle, number)
        except (ProcessLookupError, PermissionError):
            pass
        finally:
            if handle is not None:
                posix.close(handle)

    def _sent_to_main_thread(self, number: int) -> bool:
        """In a suspended process, the first thread to resume would take the signal.

        Python runs handlers on its main thread, which would then sleep on, unaware.
        """
        asks_to_end = number in (signal.SIGINT, signal.SIGTERM) and self.catches(number)
        listening = self._has_main_thread and not self._blocked >> (number - 1) & 1
        if not (self._threaded and asks_to_end and listening):
            return False
        return call_libc("tgkill", self.pid, self.pid, number) == 0  # Only glibc has it.


def signals_of(pid: int) -> Signals | None:
    """With `pipes_of`, as in darwin.py, so that the code for macOS can be tested here."""
    process = LinuxProcess.look_up(pid)
    return Signals(process._ignored, process._caught, forked=process.forked) if process else None


def pipes_of(pid: int) -> list[int] | None:
    process = LinuxProcess.look_up(pid)
    return [*process.pipes(writing=False), *process.pipes(writing=True)] if process else None


def _read(pid: int, entry: str, size: int) -> bytes:
    try:
        file = posix.open(f"/proc/{pid}/{entry}", posix.O_RDONLY)
        try:
            return posix.read(file, size)
        finally:
            posix.close(file)
    except OSError:
        return b""
