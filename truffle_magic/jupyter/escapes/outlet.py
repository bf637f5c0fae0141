"""Passes a command's bytes on to a text stream, but no faster than a page can show them."""

import codecs
import time
from typing import TextIO

from ipykernel.iostream import OutStream

from truffle_magic.core.limits import KB

# What output costs a page, in bytes. A line costs more than its text.
_LINE_COST = 40
_BURST = 500 * KB
_PER_SECOND = 10 * KB
_TAIL_BYTES, _TAIL_LINES = 4 * KB, 20
_CALM_SECONDS = 1.0


class Outlet:
    """Only a page is spared a flood. Any other stream, such as ``%%capture``'s, gets it all."""

    def __init__(self, stream: TextIO, encoding: str) -> None:
        self.was_cut = False
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._allowance = _BURST if isinstance(stream, OutStream) else float("inf")
        self._checked = time.monotonic()
        self._ends_line = True
        self._tail: bytes | None = None
        """The end of a flood that is going on."""
        self._held_bytes = self._recent_cost = 0

    def write(self, data: bytes, log: str | None) -> None:
        cost = len(data) + _LINE_COST * data.count(b"\n")
        if self._tail is not None:
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            self._held_bytes += len(data)
            self._recent_cost += cost
        elif cost <= self._allowance:
            self._allowance -= cost
            self._show(data)
        else:
            head = data[: int(len(data) * self._allowance / cost)]
            head = head[: head.rfind(b"\n") + 1] or head
            self._show(head)
            where = f" The log is {log}" if log else ""
            self._say(f"Too much output to show. It resumes when it slows down.{where}")
            self.was_cut, self._allowance, self._checked = True, 0, time.monotonic()
            self._tail, self._held_bytes, self._recent_cost = b"", 0, 0
            self.write(data[len(head) :], log)

    def flush(self) -> None:
        """Call it often: it is also what notices that a flood has passed."""
        if (seconds := time.monotonic() - self._checked) >= _CALM_SECONDS:
            earned = seconds * _PER_SECOND
            if self._allowance < _BURST:
                self._allowance += earned
            if self._recent_cost < earned:
                self._resume()
            self._checked, self._recent_cost = time.monotonic(), 0
        self._stream.flush()

    def finish(self) -> None:
        self._resume()
        self._stream.write(self._decoder.decode(b"", final=True))
        self._stream.flush()

    def _resume(self) -> None:
        if (tail := self._tail) is None:
            return
        if self._held_bytes > len(tail):
            lines = tail.splitlines(keepends=True)
            tail = b"".join((lines[1:] or lines)[-_TAIL_LINES:])
            self._say(f"{self._held_bytes - len(tail):,} bytes are left out here.")
            self._decoder.reset()
        self._tail = None
        self._show(tail)

    def _say(self, note: str) -> None:
        self._stream.write(("" if self._ends_line else "\n") + f"[{note}]\n")
        self._ends_line = True

    def _show(self, data: bytes) -> None:
        if data:
            self._stream.write(self._decoder.decode(data))
            self._ends_line = data.endswith(b"\n")
