"""Carry standard output and error through one pipe, marked, in the order they were written.

Two ordinary pipes lose that order. On Linux, each of these holds a single write, so a second one
waits until the first is read, and epoll lists them in the order in which they were filled.

That is slow, so the pipe of a stream that floods is enlarged until the flood pauses. Only within a
flood can a write to the other stream land a little late.
"""

import _thread
import fcntl
import posix
import select
import sys
import termios
import time

assert sys.platform != "win32"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_ESCAPE = b"\xff"  # Never in UTF-8. The next byte names a stream, or is 0 for this byte itself.
OUT, ERR = 1, 2
_BATCH_BYTES = 1 << 18
_BATCH_SECONDS = 0.01
_LULL = 0.001  # A batch is sent after this much silence,
_PAUSE = 0.02  # and a flood is over after this much.
_FLOOD_BYTES = 1 << 20


class Relay:
    """Takes over this process's two streams, which the program then inherits."""

    def __init__(self, on_flushed: "Callable[[], object]") -> None:
        self.flushed = False
        self._on_flushed = on_flushed
        self._sink = posix.dup(OUT)
        self._streams = {_open_in_place_of(stream): stream for stream in (OUT, ERR)}
        self._writers = {reader: posix.dup(stream) for reader, stream in self._streams.items()}
        """Only through these can a pipe's mode be changed. They keep it open, so go at the end."""
        self._requests, self._request = posix.pipe()
        self._batch = bytearray()
        self._current = -1
        self._run_length = 0
        """How much has come from the current reader, with no pause."""
        self._enlarged: set[int] = set()
        if sys.platform == "linux":
            self._poll, events, self._second = select.epoll(), select.EPOLLIN | select.EPOLLET, 1
        else:
            self._poll, events, self._second = select.poll(), select.POLLIN, 1000
        for reader in (*self._streams, self._requests):
            self._poll.register(reader, events)
        self._events = events
        _thread.start_new_thread(self._run, ())

    def flush(self) -> None:
        """Set `flushed` once all that has been written so far is passed on."""
        posix.write(self._request, b".")

    def _run(self) -> None:
        due, asked = 0.0, False
        while self._streams:
            events = self._next_events()
            if not self._batch:
                due = time.monotonic() + _BATCH_SECONDS
            for reader, event in events:
                if reader == self._requests:
                    asked = bool(posix.read(reader, 1))
                else:
                    self._take(reader, closed=bool(event & select.POLLHUP))
            if asked or not events or len(self._batch) > _BATCH_BYTES or time.monotonic() > due:
                self._send()
            if asked:
                self._confirm()
                asked = False
                self._enlarged.clear()
                while self._writers:
                    posix.close(self._writers.popitem()[1])
        self._send()
        posix.close(self._sink)
        self._confirm()

    def _next_events(self) -> list[tuple[int, int]]:
        if self._enlarged:
            time.sleep(_LULL / 2)  # A few large reads cost far less than many small ones.
        if self._batch:
            return self._poll.poll(_LULL * self._second)
        while self._run_length or self._enlarged:
            if events := self._poll.poll(_PAUSE * self._second):
                return events
            self._end_run()
        return self._poll.poll()

    def _take(self, reader: int, *, closed: bool) -> None:
        if reader != self._current:
            self._batch += _ESCAPE + bytes([self._streams[reader]])
            self._current = reader
            self._end_run()
        # Only what is there now: the next write must wait its turn. A program may enlarge a pipe.
        left = int.from_bytes(fcntl.ioctl(reader, termios.FIONREAD, bytes(4)), sys.byteorder)
        self._run_length += left
        while left > 0 and (data := posix.read(reader, max(left, 1 << 16))):
            self._batch += data.replace(_ESCAPE, b"\xff\0")
            left -= len(data)
        if self._run_length > _FLOOD_BYTES:
            self._run_length = 0
            if reader in self._writers and _set_mode(self._writers[reader], flooding=True):
                self._enlarged.add(reader)
        if closed:
            self._poll.unregister(reader)
            del self._streams[reader]
        elif reader in self._enlarged:
            # One long write that refills it before it is empty causes no new event.
            self._poll.modify(reader, self._events)

    def _end_run(self) -> None:
        self._run_length = 0
        for reader in list(self._enlarged):
            if _set_mode(self._writers[reader], flooding=False):
                self._enlarged.remove(reader)

    def _send(self) -> None:
        while self._batch:
            del self._batch[: posix.write(self._sink, self._batch)]

    def _confirm(self) -> None:
        self.flushed = True
        self._on_flushed()


class Splitter:
    """Reads what a relay wrote, from any point on."""

    def __init__(self) -> None:
        self._stream = OUT
        self._held = b""

    def split(self, data: bytes) -> tuple[bytes, bytes, bytes]:
        """Both streams as they came, standard output, and standard error."""
        data = self._held + data
        first, *pieces = data.split(_ESCAPE) if _ESCAPE in data else [data]  # `in` is far quicker.
        self._held = b""
        streams: list[list[bytes]] = [[first], [], []]
        streams[self._stream].append(first)
        for piece in pieces:
            if not piece:
                self._held = _ESCAPE
                continue
            if piece[0] in (OUT, ERR):
                self._stream, text = piece[0], piece[1:]
            else:
                text = _ESCAPE + piece[1:]
            streams[0].append(text)
            streams[self._stream].append(text)
        return b"".join(streams[0]), b"".join(streams[OUT]), b"".join(streams[ERR])


def marked(data: bytes, stream: int) -> bytes:
    """As a relay would pass it on."""
    return _ESCAPE + bytes([stream]) + data.replace(_ESCAPE, b"\xff\0")


def _set_mode(writer: int, *, flooding: bool) -> bool:
    """False if the pipe holds too much to shrink, or if this system cannot do it."""
    if sys.platform != "linux":
        return False
    try:
        flags = fcntl.fcntl(writer, fcntl.F_GETFL) & ~posix.O_DIRECT
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _FLOOD_BYTES if flooding else 1)
        # With O_DIRECT, no write joins another.
        fcntl.fcntl(writer, fcntl.F_SETFL, flags if flooding else flags | posix.O_DIRECT)
    except (AttributeError, OSError):
        return False
    return True


def _open_in_place_of(stream: int) -> int:
    reader, writer = posix.pipe()
    _set_mode(writer, flooding=False)  # Where this fails, the order is approximate.
    posix.dup2(writer, stream)
    posix.close(writer)
    return reader
