"""Tells a stream that ended from one that was cut, and from a reply that was no stream at all.

The SDKs swallow the ``[DONE]`` that closes a Chat Completions stream, and whatever is not an
event, so we watch the bytes.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2

_DONE = b"[DONE]"


@dataclass
class Ending:
    tail: bytes = b""
    wake_reader: Callable[[], object] = lambda: None
    whole: httpx2.Response | None = None
    """The answer of a server that ignored ``stream``."""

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


class WatchedClient(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Once an answer has come whole, asking again gives that one and sends nothing."""
        ending = _ending.get()
        if ending and ending.whole:
            return ending.whole
        response = await super().send(request, **options)
        if ending and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _Watched(response, response.stream, ending)
        return response


class _Watched(httpx2.AsyncByteStream):
    def __init__(
        self, response: httpx2.Response, stream: httpx2.AsyncByteStream, ending: Ending
    ) -> None:
        self._request, self._headers = response.request, response.headers
        self._stream, self._ending = stream, ending
        is_labelled_a_stream = "event-stream" in response.headers.get("content-type", "")
        self._may_be_whole = response.is_success and not is_labelled_a_stream
        self._body = bytearray()

    def __aiter__(self) -> AsyncIterator[bytes]:
        self._chunks = aiter(self._stream)
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await anext(self._chunks)
        except StopAsyncIteration:
            self._keep_if_whole()
            raise
        if self._may_be_whole:
            self._body += chunk
        self._ending.tail = (self._ending.tail + chunk)[-256:]
        return chunk

    def _keep_if_whole(self) -> None:
        if not self._body:
            return
        # With the headers, since the bytes may be compressed.
        copy = httpx2.Response(
            200, headers=self._headers, content=bytes(self._body), request=self._request
        )
        if copy.content.lstrip().startswith(b"{"):
            self._ending.whole = copy

    async def aclose(self) -> None:
        await self._stream.aclose()
