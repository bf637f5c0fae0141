"""What the process above a command does on every backend: obey its owner, and outlive it."""

import _signal as signal  # type: ignore[import-not-found]
import posix
import select
import sys
import time

assert sys.platform != "win32"

from . import DETACHED_FROM, ORPHAN_RECORD, read
from .messages import Decoder, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .orphan import Orphan
    from .tree import Process

_ORPHAN_GRACE = 1.0  # Enough for EXIT traps. Only a job, which has a record, gets all its grace.
_OWNER_POLL = 0.1


class Supervisor:
    def __init__(self, arguments: list[str]) -> None:
        """`arguments` are those of `keeper.arguments`."""
        self.system, owner, control, output, terminal, apart, grace, timeout, *self.argv = arguments
        self._owner, self.control, self.terminal = int(owner), int(control), int(terminal)
        self.apart, self.grace = bool(int(apart)), float(grace)
        self.time_limit = time.monotonic() + float(timeout)
        self.sources = [end for end in dict.fromkeys((int(output), self.terminal)) if end >= 0]
        """The owner's ends of the output, until the command's end has been told."""
        self.cause = ""
        """Why the command is being stopped."""
        self.deadline = float("inf")
        """When a stop turns to force, by `time.monotonic`."""
        self.alone = False
        """The owner has died, or the machine is shutting down."""
        self.may_drain = self.hurried = False
        self.is_server = self.control < 0
        """Nothing that it started may outlive it."""
        self.orphan: Orphan | None = None
        self._orders = Decoder()
        self._record = posix.environ.pop(ORPHAN_RECORD.encode(), b"")
        self._is_detached = bool(posix.environ.pop(DETACHED_FROM.encode(), b""))
        self._watched: Process | None = None
        self._next_look = time.monotonic() + _OWNER_POLL  # A quick command never looks.
        posix.unsetenv(ORPHAN_RECORD)
        posix.unsetenv(DETACHED_FROM)
        if self.control >= 0:
            for descriptor in (self.control, *self.sources):
                posix.set_inheritable(descriptor, False)
        self._wakeups, self._wake = posix.pipe()
        posix.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def poll(self, seconds: float, wanted: dict[int, int]) -> list[int]:
        """Wait briefly for `wanted` events, take in signals and orders, and say what is ready."""
        poll = select.poll()
        ours = {self._wakeups: select.POLLIN, self.control: select.POLLIN}
        for descriptor, events in {**ours, **wanted}.items():
            if descriptor >= 0:
                poll.register(descriptor, events)
        ready = [each for each, _ in poll.poll(max(0, min(seconds, _OWNER_POLL)) * 1000)]
        if self._wakeups in ready and set(posix.read(self._wakeups, 4096)) - {signal.SIGCHLD}:
            self.alone = True
            self.stop("signalled", self.grace)
        if self.control in ready:
            self._obey(read(self.control))
        if self._owner_has_died():
            self._carry_on_alone()
        return ready

    def wake(self) -> None:
        """End a poll, from another thread."""
        posix.write(self._wake, bytes([signal.SIGCHLD]))

    def stop(self, cause: str, grace: float) -> None:
        self.cause = self.cause or cause
        self.deadline = min(self.deadline, time.monotonic() + grace)

    def report_waiting(self, names: list[str]) -> None:
        self.tell("waiting", self.deadline - time.monotonic(), names)

    def note(self, line: str) -> None:
        self.tell("note", line)

    def tell(self, *words: object) -> None:
        self.send(encode(words))

    def send(self, message: bytes) -> None:
        try:
            posix.write(self.control, message)
        except OSError:
            return  # Nobody listens.

    def conclude(self, status: int, cause: str, *, killed: bool = False) -> None:
        """The command has ended. If the owner has gone, record that in its place."""
        orphan, self.orphan, self.sources = self.orphan, None, []
        if orphan:
            orphan.conclude(status, cause, killed=killed)

    def _owner_has_died(self) -> bool:
        """Not by the socket's end: a forked worker of the owner keeps that open."""
        if not self._is_detached:
            return posix.getppid() != self._owner
        if time.monotonic() < self._next_look:
            return False
        from .own_tree import platform_of

        self._next_look = time.monotonic() + _OWNER_POLL / 2
        self._watched = self._watched or platform_of(self.system).look_up(self._owner)
        return not (self._watched and self._watched.now())

    def _obey(self, data: bytes) -> None:
        if not data:
            self.control = -1
        for kind, *details in self._orders.feed(data):
            if kind == "end":
                self.hurried |= not details[0]
                self.stop("stopped", details[0])
            elif kind == "drain":
                self.may_drain = True
            elif kind == "serve":
                self.is_server = True

    def _carry_on_alone(self) -> None:
        self.alone = self.may_drain = True
        self.stop("stopped", self.grace if self._record else min(self.grace, _ORPHAN_GRACE))
        sources, self.sources = self.sources, []
        if sources:
            from .orphan import Orphan

            grace = self.deadline - time.monotonic()
            self.orphan = Orphan(self._record, sources, apart=self.apart, grace=grace)


def silence(*streams: int) -> None:
    """Let go of standard streams, so that the other end sees when the program closes them."""
    null = posix.open("/dev/null", posix.O_RDWR)
    for stream in streams:
        posix.dup2(null, stream)
