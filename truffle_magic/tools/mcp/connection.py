"""One connection to one server, from its start to its end. Any event loop may use it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from truffle_magic.core.abort import Aborted, AbortSignal, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import duration
from truffle_magic.tools.mcp.background import Background
from truffle_magic.tools.mcp.masking import quoted
from truffle_magic.tools.mcp.setting import Address, Program
from truffle_magic.tools.mcp.transports import Http, Stdio

SECONDS_TO_START = 300
"""A first start may download the server."""
_SECONDS_TO_END = 0.5
_MOST_PAGES = 100


class Milestone:
    """An event that threads and event loops can share."""

    def __init__(self) -> None:
        self._future: Future[None] = Future()
        self._future.set_running_or_notify_cancel()  # So that no waiter can cancel it.

    def __bool__(self) -> bool:
        return self._future.done()

    def reach(self) -> None:
        if not self:
            self._future.set_result(None)

    async def wait(self) -> None:
        await asyncio.wrap_future(self._future)


class Connection:
    def __init__(self, address: Address, background: Background, after: Milestone | None) -> None:
        """Starts connecting once `after` is reached: two copies may want one port or lock."""
        self.address = address
        self.transport = Stdio(address) if isinstance(address, Program) else Http(address)
        self.tools: dict[str, types.Tool] = {}
        self.settled = Milestone()
        """It is open, or never will be."""
        self.ended = Milestone()
        self.started_at = time.monotonic()
        self.seconds_to_fail = 0.0
        self._background = background
        self._client: Client | None = None
        self._error = ""
        self._end = AbortSignal()
        background.start(self._live(after))

    @property
    def is_over(self) -> bool:
        return self._end.aborted

    @property
    def is_open(self) -> bool:
        return self._client is not None and not self.is_over

    @property
    def fault(self) -> str:
        """Why it is over, unless we ended it."""
        return self._error and self._cause(self._error)

    def end(self) -> None:
        self._end.abort()

    async def end_and_linger(self) -> None:
        """Wait a moment too, in which a program is gone as a rule, and its last words are in."""
        self.end()
        with anyio.move_on_after(_SECONDS_TO_END, shield=True):
            await self.ended.wait()

    async def refresh(self) -> None:
        """List the tools again, which also tells whether the server is still there."""
        try:
            await self._background.run(self._list_tools(self._open_client()))
        except Exception as error:
            self._lose(error)

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Callable[[str], object]
    ) -> types.CallToolResult:
        """Cancelling this makes the SDK send the protocol's cancellation."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            on_progress(quoted(message or count, self.address))

        client = self._open_client()
        try:
            calling = client.call_tool(name, arguments, progress_callback=report)
            return await self._background.run(calling)
        except SessionNotFoundError as error:
            self._lose(error)
            raise TruffleError("had ended the session. Send the call again.") from None
        except ConnectionClosedError as error:
            # Over HTTP only this request is lost, and the session may be as good as before.
            if isinstance(self.address, Program):
                self._lose(error)
                await self.end_and_linger()
            raise TruffleError(
                f"was lost ({self._cause(_words(error))}). The call may or may not have had its "
                "effect. Another call will try the server again."
            ) from None
        except Exception as error:
            status = self.transport.detail if isinstance(self.transport, Http) else ""
            cause = quoted("; ".join(filter(None, [_words(error), status])), self.address)
            raise TruffleError(f"failed the call: {cause}.") from None

    async def _live(self, after: Milestone | None) -> None:
        try:
            if after is not None:
                await after.wait()
            with suppress(Aborted), cancel_on_abort(self._end):
                await self._connect()
        except Exception as error:
            self._lose(error)
        finally:
            self.end()
            self.settled.reach()
            self.ended.reach()

    async def _connect(self) -> None:
        with anyio.move_on_after(SECONDS_TO_START) as starting:
            # The model can use a result that breaks its schema, and the call has had its effect.
            client = Client(self.transport.opened(), cache=None, validate_tool_results=False)
            async with client:
                await self._list_tools(client)
                starting.deadline = float("inf")
                self._client, self.transport.has_answered = client, True
                self.settled.reach()
                await anyio.sleep_forever()
        if starting.cancelled_caught:
            raise TimeoutError(f"No answer in {duration(SECONDS_TO_START)}")

    async def _list_tools(self, client: Client) -> None:
        if client.server_capabilities.tools is None:
            return
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                self.tools = tools
                return
        raise TruffleError(f"Its list of tools runs past {_MOST_PAGES} pages")

    def _open_client(self) -> Client:
        if self._client is None or self.is_over:
            raise TruffleError("is not connected. Send the call again.")
        return self._client

    def _lose(self, error: Exception) -> None:
        if not self.is_over:
            self._error = _words(error)
            if self._client is None:
                self.seconds_to_fail = time.monotonic() - self.started_at
            self.end()

    def _cause(self, words: str) -> str:
        parts = (quoted(part, self.address) for part in (words, self.transport.detail))
        return "; ".join(filter(None, parts))


def _words(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, MCPError) and error.__cause__:
        error = error.__cause__
    return str(error) or type(error).__name__
