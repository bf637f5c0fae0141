"""Where orders come from and news goes: the link, or for a kept job a folder."""

import os
import select
import sys
import time

assert sys.platform != "win32"

from truffle_magic.process.keeper import read
from truffle_magic.process.keeper.messages import Decoder, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BACKLOG_BYTES = 1 << 18


class Refusal(Exception):
    """Why the script cannot start, as the rest of a sentence that begins with the host's name."""


class Channel:
    """Never blocks on its reader, so that a stop is heard however slowly the output is taken."""

    def __init__(self, source: int, sink: int) -> None:
        self.orders: list[list[Any]] = []
        self._source, self._sink = source, sink
        self._backlog, self._decoder = bytearray(), Decoder()

    @property
    def has_room(self) -> bool:
        return len(self._backlog) < _BACKLOG_BYTES

    def send(self, *words: object) -> None:
        self._backlog += encode(words)

    def wait(self, seconds: float, *readers: int) -> list[int]:
        """Send what it can, take in `orders`, and return those of `readers` that have data."""
        sinks = [self._sink] if self._backlog else []
        ready, writable, _ = select.select([self._source, *readers], sinks, [], seconds)
        if writable:
            self._write()
        if self._source in ready:
            self._hear(read(self._source))
        return [reader for reader in readers if reader in ready]

    def flush(self) -> None:
        while self._backlog:
            self.wait(1)

    def _write(self) -> None:
        del self._backlog[: os.write(self._sink, self._backlog)]

    def _hear(self, data: bytes) -> None:
        self.orders += self._decoder.feed(data)


class Link(Channel):
    """The ssh session. Once that has closed or gone silent, it raises `ConnectionError`."""

    def __init__(self, mark: str) -> None:
        super().__init__(0, 1)
        os.set_blocking(1, False)
        self.silence = 60.0
        self._mark, self._heard = mark.encode(), time.monotonic()

    def send(self, *words: object) -> None:
        self.pass_on(encode(words), 0)

    def pass_on(self, line: bytes, position: int) -> None:
        """The mark tells our lines from whatever the user's login files print."""
        self._backlog += b"%s%d %s" % (self._mark, position, line)

    def wait(self, seconds: float, *readers: int) -> list[int]:
        ready = super().wait(seconds, *readers)
        if time.monotonic() - self._heard > self.silence:
            raise ConnectionError
        return ready

    def _hear(self, data: bytes) -> None:
        if not data:
            raise ConnectionError
        self._heard = time.monotonic()
        super()._hear(data)
        # Only to a heartbeat: TCP would hold the answer to a stop behind it for 40 ms.
        if self.has_room and self.orders and self.orders[-1][0] == "have":
            self.send("alive")
