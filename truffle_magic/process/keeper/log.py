"""The one capped log: a stream's head in a file, and its end both in memory and in that file."""

import errno
import os
import re
import threading
import time
from contextlib import suppress

GAP = b"\n[output truncated]\n"
_COUNTED_GAP = b"\n[output truncated: %d bytes]\n"
_MARK = re.compile(re.escape(_COUNTED_GAP).replace(b"%d", rb"(\d+)"))
_MARK_BYTES = 64
_REWRITE_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Non-blocking, or a named pipe could hang the kernel.
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Log:
    """Written by one thread and read by any. After it is opened, a failure is only a note.

    When a capped log is full, what follows its head is replaced by the latest output. With
    `counted`, the mark between the two says how much is missing, so that a reader keeps its place.
    While the disk is full, as much as a capped log holds waits in memory.
    """

    def __init__(self, head: int, tail: int, *, capped: bool = True, counted: bool = False) -> None:
        self.path: str | None = None
        self.size = 0
        """Of the stream, and not of the file."""
        self.file_size = 0
        self.problem = ""
        self._head, self._tail, self._capped, self._counted = head, tail, capped, counted
        self._descriptor: int | None = None
        self._binary = False
        self._lock = threading.Lock()
        self._recent = bytearray()
        """The last bytes, as they came."""
        self._filing = threading.Lock()
        self._room = head + tail
        """Negative once the file lacks the latest output."""
        self._next_rewrite = 0.0
        self._timer: threading.Timer | None = None
        self._ends_line = True
        self._backlog = bytearray()
        self._retry: threading.Timer | None = None
        self._dropping = self._has_gap = False

    def create(self, path: str, flags: int = os.O_TRUNC) -> None:
        mode = 0o600 if self._capped else 0o666
        self._descriptor = os.open(path, _APPEND | os.O_CREAT | flags, mode)
        self.path = path

    def resume(self, path: str) -> None:
        """Go on with the file of a writer that has died."""
        self._descriptor, self.path = os.open(path, _APPEND), path
        self.size = self.file_size = os.fstat(self._descriptor).st_size
        if not self.size:
            return
        with open(path, "rb") as file:
            file.seek(self.size - 1)
            self._ends_line = file.read(1) == b"\n"
            if self._capped:
                self._room -= self.size
                file.seek(max(self._head + len(GAP), self.size - self._tail))
                self._recent += file.read()

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [self.problem] if self.problem else []
        if self._binary:
            notes.append("The output holds binary data, which is not shown. Redirect it to a file.")
        return tuple(notes)

    @property
    def truncated(self) -> bool:
        return self.size > len(self._recent) + self._readable_head()

    def write(self, data: bytes) -> None:
        if not data:
            return
        self._binary = self._binary or b"\0" in data
        self._ends_line = data.endswith(b"\n")
        with self._filing:
            self._room -= len(data) if self._capped else 0
            self._append(data if self._room >= 0 else data[: max(0, self._head - self.size)])
            with self._lock:
                self._recent += data
                del self._recent[: max(0, len(self._recent) - self._tail)]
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
            self._append(b"")

    def finish(self, footer: str = "") -> None:
        self.flush()
        with self._filing:
            if footer:
                self._append((b"" if self._ends_line else b"\n") + footer.encode() + b"\n")
            self._close()

    def end(self, size: int) -> bytes:
        with self._lock:
            return bytes(self._recent[-size:])

    def since(self, start: int, most: int) -> "tuple[int, bytes]":
        """From memory, with their offset, which is later than `start` if that has been dropped."""
        with self._lock:
            oldest = self.size - len(self._recent)
            start = max(start, oldest)
            return start, bytes(self._recent[start - oldest : start - oldest + most])

    def whole(self) -> bytes:
        """The head from the file and the end from memory, with a mark where some is missing."""
        head = b""
        if self.path and self.size > len(self._recent) and self._readable_head():
            with suppress(OSError), open(self.path, "rb") as file:
                head = file.read(self._readable_head())
        with self._lock:
            overlap = len(head) - (self.size - len(self._recent))
            if overlap >= 0:
                return head + self._recent[overlap:]
            return (head + GAP if head else GAP[1:]) + self._recent

    def _readable_head(self) -> int:
        """Nothing if the file is gone, or is a device."""
        is_file = self.path and os.path.isfile(self.path)
        return min(self._head, self.size, self.file_size) if is_file else 0

    def _catch_up(self) -> None:
        with self._filing:
            if self._timer:
                self._rewrite(len(self._recent) // 2)
                self._timer, self._next_rewrite = None, time.monotonic() + _REWRITE_SECONDS

    def _rewrite(self, keep: int) -> None:
        gap = _COUNTED_GAP % (self.size - self._head - keep) if self._counted else GAP
        self._room = self._tail - keep
        del self._backlog[max(0, self._head - self.file_size) :]
        try:
            if self._descriptor is not None and self.file_size > self._head:
                os.ftruncate(self._descriptor, self._head)
                self.file_size = self._head
        except OSError as error:
            self._fail(error)
        self._append(gap + self._recent[len(self._recent) - keep :])

    def _append(self, data: bytes) -> None:
        if not self._backlog:
            self._backlog += self._write_some(data)
        elif self._write_backlog():
            self._append(data)
        elif self._capped or len(self._backlog) < self._head + self._tail:
            self._backlog += data
            self._dropping &= not data
        elif data and not self._dropping:
            self._backlog += GAP
            self._dropping = self._has_gap = True
        if self._backlog and self._descriptor is not None and not self._retry:
            self._retry = threading.Timer(_RETRY_SECONDS, self._try_again)
            self._retry.daemon = True
            with suppress(RuntimeError):
                self._retry.start()

    def _try_again(self) -> None:
        with self._filing:
            self._retry = None
            self._append(b"")

    def _write_backlog(self) -> bool:
        """Whether all of it is in the file now."""
        while self._backlog:
            part = bytes(self._backlog[: 1 << 16])
            rest = self._write_some(part)
            del self._backlog[: len(part) - len(rest)]
            if rest:
                return False
        self._dropping = False
        if self._descriptor is not None and not self._has_gap:
            self.problem = ""
        return True

    def _write_some(self, data: bytes) -> bytes:
        """Returns what found no room."""
        try:
            while data and self._descriptor is not None:
                written = os.write(self._descriptor, data)
                self.file_size += written
                data = data[written:]
        except OSError as error:
            if error.errno in _NO_ROOM:
                self._complain(error)
                return data
            self._fail(error)
        return b""

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        self._backlog = bytearray()
        try:
            if descriptor is not None:
                os.close(descriptor)
        except OSError as error:  # A network disk may report only now that it is full.
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        self._complain(error)
        self._close()

    def _complain(self, error: OSError) -> None:
        self.problem = (
            f"The log {self.path} is incomplete: {error.strerror}. The command was not affected. "
            "Free some space, or log elsewhere."
        )


class LogReader:
    """Reads a counted log by its place in the output, while another process writes and cuts it.

    It opens the file anew each time, so that a network disk looks again.
    """

    def __init__(self, path: str, head: int) -> None:
        self.path = path
        self._head = head

    def extent(self) -> tuple[int, int]:
        """How many bytes were written, and how many of those have been cut out."""
        with suppress(OSError), open(self.path, "rb", 0) as opened:
            file = opened.fileno()
            mark, missing = self._cut(file)
            return os.fstat(file).st_size - mark + missing, missing
        return 0, 0

    def read(self, start: int, stop: int) -> tuple[int, bytes]:
        """An unbroken run of those bytes, and its start, which is later if they were cut out."""
        with suppress(OSError), open(self.path, "rb", 0) as opened:
            file = opened.fileno()
            while True:
                mark, missing = cut = self._cut(file)
                if missing and start >= self._head:
                    first = max(start, self._head + missing)
                    data = _read_at(file, max(0, stop - first), first - missing + mark)
                else:
                    first, last = start, min(stop, self._head) if missing else stop
                    data = _read_at(file, max(0, last - first), first)
                if self._cut(file) == cut:  # Between two cuts, the file only grows.
                    return first, data
        return start, b""

    def whole(self, size: int) -> bytes:
        """All that is left of the first `size` bytes, with a mark where some are missing."""
        _, head = self.read(0, min(size, self._head))
        start, rest = self.read(len(head), size)
        return head + (GAP if start > len(head) else b"") + rest

    def _cut(self, file: int) -> tuple[int, int]:
        mark = _MARK.match(_read_at(file, _MARK_BYTES, self._head))
        return (mark.end(), int(mark[1])) if mark else (0, 0)


def _read_at(file: int, size: int, offset: int) -> bytes:
    os.lseek(file, offset, os.SEEK_SET)
    return os.read(file, size)
