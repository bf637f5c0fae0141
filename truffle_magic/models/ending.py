"""Tells a stream that ended from one that was cut, where no finish reason says so.

The SDK swallows the ``[DONE]`` that closes a Chat Completions stream, so we watch the bytes.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2

_DONE = b"[DONE]"


@dataclass
class Ending:
    tail: bytes = b""
    wake_reader: Callable[[], object] = lambda: None

    @property
    def said_done(self) -> bool:
        # At the start of a line, since a reply may hold those words too.
        lines = self.tail.replace(b" ", b"").splitlines()[1:]
        return b"data:" + _DONE in lines

    def hang_up(self) -> None:
        with suppress(OSError, ValueError, RuntimeError):  # It has closed already.
            self.wake_reader()


_ending: ContextVar[Ending | None] = ContextVar("ending", default=None)


def current() -> Ending | None:
    """That of the request on whose behalf this task or thread runs."""
    return _ending.get()


@contextmanager
def watched() -> Iterator[Ending]:
    token = _ending.set(ending := Ending())
    try:
        yield ending
    finally:
        _ending.reset(token)


async def watch(response: httpx2.Response) -> None:
    """A response hook for the HTTP client."""
    if (ending := _ending.get()) and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Watched(response.stream, ending)


class _Watched(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, ending: Ending) -> None:
        self._stream, self._ending = stream, ending

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._chunks = aiter(self._stream)
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        self._ending.tail = (self._ending.tail + chunk)[-256:]
        return chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
