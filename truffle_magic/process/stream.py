"""A stream's bytes: the head in a file, and the end both in memory and in that file."""

import threading
import time
from contextlib import suppress

from truffle_magic.core.limits import Limits
from truffle_magic.core.terminal import resolve, strip_colour
from truffle_magic.process.keeper import GAP
from truffle_magic.process.logfile import LogFile

COUNTED_GAP = b"\n[output truncated: %d bytes]\n"
_REWRITE_SECONDS = 0.1


class Stream:
    """Written by one thread and read by any.

    When a capped log is full, what follows its head is replaced by the latest output. With
    `counted`, the mark between the two says how much is missing, so that a reader keeps its place.
    """

    def __init__(self, log: LogFile, limits: Limits, *, counted: bool = False) -> None:
        self.size = 0
        self._binary = False
        self.log = log
        self._limits = limits
        self._counted = counted
        self._lock = threading.Lock()
        self._recent = bytearray()
        """The last bytes, as they came."""
        self._filing = threading.Lock()
        self._room = limits.max_log_bytes + limits.max_log_tail_bytes
        """Negative once the file lacks the latest output."""
        self._next_rewrite = 0.0
        self._timer: threading.Timer | None = None
        self._ends_line = True

    @property
    def notes(self) -> tuple[str, ...]:
        binary = "The output holds binary data, which is not shown. Redirect it to a file."
        return (*self.log.notes, *[binary] * self._binary)

    @property
    def truncated(self) -> bool:
        return self.size > len(self._recent) + self.log.readable(self._limits.max_log_bytes)

    def write(self, data: bytes) -> None:
        if not data:
            return
        self._binary = self._binary or b"\0" in data
        self._ends_line = data.endswith(b"\n")
        with self._filing:
            self._room -= len(data) if self.log.capped else 0
            head_room = max(0, self._limits.max_log_bytes - self.size)
            self.log.write(data if self._room >= 0 else data[:head_room])
            with self._lock:
                self._recent += data
                del self._recent[: max(0, len(self._recent) - self._limits.max_log_tail_bytes)]
                self.size += len(data)
            if self._room < 0 and self._timer is None:
                # Not at once: a flood would be slowed by writing what is about to be replaced.
                self._timer = threading.Timer(self._next_rewrite - time.monotonic(), self._catch_up)
                self._timer.daemon = True
                with suppress(RuntimeError):  # Python is exiting, which must not end the command.
                    self._timer.start()

    def flush(self) -> None:
        """Nothing more is coming: leave as much of the end in the file as may be there."""
        with self._filing:
            if self._timer:
                self._timer.cancel()
            if self._timer or self._next_rewrite:
                self._rewrite(len(self._recent))
            self._timer, self._next_rewrite = None, 0

    def finish(self, footer: str = "") -> None:
        self.flush()
        if footer:
            self.log.write(("" if self._ends_line else "\n").encode() + footer.encode() + b"\n")
        self.log.finish()

    def end(self, size: int) -> bytes:
        with self._lock:
            return bytes(self._recent[-size:])

    def text(self) -> str:
        """The head from the log and the tail from memory, without colours."""
        head = b""
        if self.size > len(self._recent):
            head = self.log.head(min(self.size, self._limits.max_log_bytes))
        with self._lock:
            skip = len(head) - (self.size - len(self._recent))
            rest = self._recent[skip:] if skip >= 0 else (GAP if head else GAP[1:]) + self._recent
        return plain_text(head + rest)

    def _catch_up(self) -> None:
        with self._filing:
            if self._timer:
                self._rewrite(len(self._recent) // 2)
                self._timer, self._next_rewrite = None, time.monotonic() + _REWRITE_SECONDS

    def _rewrite(self, keep: int) -> None:
        head = self._limits.max_log_bytes
        gap = COUNTED_GAP % (self.size - head - keep) if self._counted else GAP
        self.log.truncate(head)
        self.log.write(gap + self._recent[len(self._recent) - keep :])
        self._room = self._limits.max_log_tail_bytes - keep


def plain_text(data: bytes) -> str:
    text = data.decode(errors="replace")
    return strip_colour(resolve(strip_colour(text)))  # Text without colours resolves faster.
