"""Read a capped log by its place in the output, while another process writes and cuts it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from truffle_magic.process.keeper import GAP
from truffle_magic.process.stream import COUNTED_GAP

_MARK = re.compile(re.escape(COUNTED_GAP).replace(b"%d", rb"(\d+)"))
_MARK_BYTES = 64


class LogReader:
    def __init__(self, path: str, head: int) -> None:
        self.path = path
        self._head = head

    def extent(self) -> tuple[int, int]:
        """How many bytes were written, and how many of those have been cut out."""
        with suppress(OSError), self._opened() as file:
            mark, missing = self._cut(file)
            return os.fstat(file).st_size - mark + missing, missing
        return 0, 0

    def read(self, start: int, stop: int) -> tuple[int, bytes]:
        """An unbroken run of those bytes, and its start, which is later if they were cut out."""
        with suppress(OSError), self._opened() as file:
            while True:
                mark, missing = cut = self._cut(file)
                if missing and start >= self._head:
                    first = max(start, self._head + missing)
                    data = os.pread(file, max(0, stop - first), first - missing + mark)
                else:
                    first, last = start, min(stop, self._head) if missing else stop
                    data = os.pread(file, max(0, last - first), first)
                if self._cut(file) == cut:  # Between two cuts, the file only grows.
                    return first, data
        return start, b""

    def whole(self, size: int) -> bytes:
        """All that is left of the first `size` bytes, with a mark where some are missing."""
        _, head = self.read(0, min(size, self._head))
        start, rest = self.read(len(head), size)
        return head + (GAP if start > len(head) else b"") + rest

    def _cut(self, file: int) -> tuple[int, int]:
        mark = _MARK.match(os.pread(file, _MARK_BYTES, self._head))
        return (mark.end(), int(mark[1])) if mark else (0, 0)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        with open(self.path, "rb", buffering=0) as file:  # Anew, so that a network disk looks.
            yield file.fileno()
