"""What a place is given: the order, and the way to whoever gave it."""

import json
import math
import os
import select
import signal
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from truffle_magic.process.exit import Exit
from truffle_magic.process.keeper import read
from truffle_magic.process.keeper.main import ORPHAN_GRACE
from truffle_magic.process.keeper.orphan import Orphan

NEWS, OUT, ERR = 0, 1, 2
FRAME = struct.Struct("!BI")
"""Which of those three follows, and its size."""
_OWNER_POLL = 0.1


@dataclass(frozen=True, kw_only=True)
class Order:
    on: str
    """As the user wrote it, such as ``ssh:box``."""
    script: str
    cwd: str | None
    """As the user wrote it."""
    env: dict[str, str]
    """Only what the user asked to pass. `os.environ` holds the kernel's own."""
    timeout: float | None
    grace: float
    tty: bool
    apart: bool
    """Whether anyone wants standard error apart from standard output."""
    keep: str | None
    """For a kept job: hex digits that every run of its name, from its folder, has in common."""


class Owner:
    """The kernel, or a kept job's holder. Use it from the main thread only."""

    def __init__(self, pid: int, link: int, grace: float) -> None:
        self.deadline = math.inf
        """When a stop turns to force, by `time.monotonic`."""
        self.stopping = False
        self.gone = False
        """It has died, or the machine is shutting down. That is a stop too, except that a place
        may leave a kept job running if the next run of ``order.keep`` will find it."""
        self._pid, self._link, self._grace = pid, link, grace
        self._will = self._unread = b""
        self._orphan: Orphan | None = None
        self._orphans_pipe, self._lingers = -1, False
        self._wakeups, wake = os.pipe()
        for descriptor in (link, wake):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def pause(self, seconds: float, *readers: int) -> list[int]:
        """Wait for those of `readers` that have data. An order or a child's end cuts it short."""
        until = time.monotonic() + seconds
        while True:
            before = self.deadline, self.gone
            left = max(0.0, min(until - time.monotonic(), _OWNER_POLL))
            ready = self._attend(left, dict.fromkeys(readers, select.POLLIN))
            if ready or before != (self.deadline, self.gone) or time.monotonic() >= until:
                return [reader for reader in readers if reader in ready]

    def write(self, data: bytes, stream: int = OUT) -> None:
        """The script's output."""
        if data and not self._send(stream, data):
            os.write(self._orphans_pipe, data)

    def status(self, text: str) -> None:
        """How it stands, in place of "running", as in "queued: Resources" or "running on box"."""
        self._tell(status=text)

    def note(self, line: str) -> None:
        """A sentence about something that went wrong around the script. It stays in the cell."""
        if not self._tell(note=line):
            self.write(f"[{line}]\n".encode(errors="replace"))

    def waiting(self, names: Sequence[str], deadline: float | None = None) -> None:
        """What a stop waits for, with a countdown to `deadline`, or else to this owner's."""
        self._tell(waiting=[list(names), self.deadline if deadline is None else deadline])

    def if_lost(self, line: str) -> None:
        """The note to show if this process is killed: what may live on, and how to end it."""
        self._tell(if_lost=line)

    def linger(self, ending: Exit) -> None:
        """The script has ended, and left processes. Stay to end them at a stop, and then return."""
        self._lingers = self._tell(exit=asdict(ending), lingering=True)
        self._will = b""

    def conclude(self, ending: Exit) -> None:
        """For the proxy to call, once the place has returned."""
        if not (self._lingers or self._tell(exit=asdict(ending))) and self._orphan:
            cause = "timeout" if ending.timed_out else "stopped"
            self._orphan.conclude(ending.status, cause, killed=False)

    def _tell(self, **news: object) -> bool:
        return self._send(NEWS, json.dumps(news).encode())

    def _send(self, kind: int, data: bytes) -> bool:
        """False if nobody listens any more."""
        rest = memoryview(FRAME.pack(kind, len(data)) + data)
        while rest and not self._orphan:
            try:
                rest = rest[os.write(self._link, rest) :]
            except BlockingIOError:
                self._attend(_OWNER_POLL, {self._link: select.POLLIN | select.POLLOUT})
            except OSError:
                self._obey(read(self._link))  # It may hold the will.
                self._carry_on_alone()
        return not rest

    def _attend(self, seconds: float, wanted: dict[int, int]) -> set[int]:
        poll = select.poll()
        ours = [self._wakeups] if self._orphan else [self._wakeups, self._link]
        for descriptor, events in (dict.fromkeys(ours, select.POLLIN) | wanted).items():
            poll.register(descriptor, events)
        ready = {fd for fd, event in poll.poll(seconds * 1000) if event != select.POLLOUT}
        if self._wakeups in ready and set(os.read(self._wakeups, 4096)) - {signal.SIGCHLD}:
            self.gone = True
            self._stop(self._grace)
        if self._link in ready:
            self._obey(read(self._link))
        if os.getppid() != self._pid:  # A forked worker of the owner keeps the link open.
            self._carry_on_alone()
        return ready

    def _obey(self, orders: bytes) -> None:
        if not orders:
            self._carry_on_alone()
        *lines, self._unread = (self._unread + orders).split(b"\n")
        for order, _, detail in (line.partition(b" ") for line in lines):
            if order == b"end":
                self._stop(float(detail))
            elif order == b"will":
                self._will = detail

    def _stop(self, grace: float) -> None:
        self.stopping = True
        self.deadline = min(self.deadline, time.monotonic() + grace)

    def _carry_on_alone(self) -> None:
        if self._orphan:
            return
        self.gone = True
        self._stop(grace := self._grace if self._will else min(self._grace, ORPHAN_GRACE))
        source, self._orphans_pipe = os.pipe()
        self._orphan = Orphan(self._will, [source], apart=False, grace=grace)
        with suppress(OSError):
            os.close(self._link)
        self._link = -1
