"""One connection to one server, from its start to its end. Any event loop may use it.

It lives in a thread of its own: a cell may block the kernel's loop, and a script has a new one for
each turn. The thread is a daemon, and a program ends with this process, so nothing need close it.
"""

import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast

import anyio
from anyio.from_thread import BlockingPortal
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from truffle_magic.core.abort import Aborted, AbortSignal, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.offload import off_loop
from truffle_magic.core.text import duration
from truffle_magic.tools.mcp.masking import quoted
from truffle_magic.tools.mcp.setting import Address, Program
from truffle_magic.tools.mcp.transports import Http, Stdio

T = TypeVar("T")

SECONDS_TO_START = 300
"""A first start may download the server."""
_SECONDS_TO_END = 0.5
_MOST_PAGES = 100
_THREAD = "truffle-mcp"


@contextmanager
def _without_logs() -> Iterator[None]:
    """Their tracebacks would land in whichever cell is running, with URLs and bodies in them."""

    def is_not_ours(record: logging.LogRecord) -> bool:
        return threading.current_thread().name != _THREAD

    with ExitStack() as undo:
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] in ("mcp", "client", "httpx2"):  # "client" is the SDK's too.
                logging.getLogger(name).addFilter(is_not_ours)
                undo.callback(logging.getLogger(name).removeFilter, is_not_ours)
        yield


class Connection:
    def __init__(self, address: Address, after: Milestone | None) -> None:
        """Starts connecting once `after` is reached: two copies may want one port or lock."""
        self.address = address
        self.tools: dict[str, types.Tool] = {}
        self.instructions = ""
        self.settled = Milestone()
        """It is open, or never will be."""
        self.ending, self.ended = AbortSignal(), Milestone()
        self.started_at = time.monotonic()
        self.seconds_to_fail = 0.0
        self._transport = Stdio(address) if isinstance(address, Program) else Http(address)
        live = partial(anyio.run, self._live, after)
        threading.Thread(target=live, name=_THREAD, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return self.settled.reached and not self.ending.aborted

    @property
    def fault(self) -> str:
        return self._cause(self.ending.reason) if self.ending.reason else "it was stopped"

    async def end_and_linger(self) -> None:
        """Wait a moment too, in which a program is gone as a rule, and its last words are in."""
        self.ending.abort()
        with anyio.move_on_after(_SECONDS_TO_END, shield=True):
            await self.ended.wait()

    async def refresh(self) -> None:
        """List the tools again, which also tells whether the server is still there."""
        try:
            await self._there(self._list_tools)
        except Exception as error:
            self.ending.abort(error)

    async def call(
        self, name: str, arguments: dict[str, Any], on_progress: Callable[[str], object]
    ) -> types.CallToolResult:
        """Cancelling this makes the SDK send the protocol's cancellation."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g} of {total:g}" if total else f"{progress:g}"
            on_progress(quoted(message or count, self.address))

        try:
            return await self._there(
                lambda: self._client.call_tool(name, arguments, progress_callback=report)
            )
        except SessionNotFoundError as error:
            self.ending.abort(error)
            raise TruffleError("had ended the session. Send the call again.") from None
        except ConnectionClosedError as error:
            # Over HTTP only this request is lost, and the session may be as good as before.
            if isinstance(self.address, Program):
                await self.end_and_linger()
            raise TruffleError(
                f"was lost ({self._cause(error)}). The call may or may not have had its "
                "effect. Another call will try the server again."
            ) from None
        except Exception as error:
            status = self._transport.detail if isinstance(self._transport, Http) else ""
            raise TruffleError(f"failed the call: {self._cause(error, status)}.") from None

    async def _there(self, work: Callable[[], Awaitable[T]]) -> T:
        """As `BlockingPortal.call_async`, which anyio has only from 4.16."""
        given_up = AbortSignal()

        async def until_given_up() -> Any:
            with suppress(Aborted), cancel_on_abort(given_up):
                return await work()

        try:
            return cast(T, await off_loop(lambda: self._portal.call(until_given_up)))
        finally:
            given_up.abort()

    async def _live(self, after: Milestone | None) -> None:
        async with BlockingPortal() as self._portal:
            try:
                if after is not None:
                    await after.wait()
                with _without_logs(), suppress(Aborted), cancel_on_abort(self.ending):
                    await self._connect()
            except Exception as error:
                if not (self.settled.reached or self.ending.aborted):
                    self.seconds_to_fail = time.monotonic() - self.started_at
                self.ending.abort(error)
            finally:
                self.ending.abort()
                self.settled.reach()
                self.ended.reach()

    async def _connect(self) -> None:
        with anyio.move_on_after(SECONDS_TO_START) as starting:
            # The model can use a result that breaks its schema, and the call has had its effect.
            self._client = Client(self._transport.opened(), cache=None, validate_tool_results=False)
            async with self._client:
                self.instructions = self._client.instructions or ""
                await self._list_tools()
                starting.deadline = float("inf")
                self._transport.has_answered = True
                self.settled.reach()
                await anyio.sleep_forever()
        if starting.cancelled_caught:
            raise TimeoutError(f"No answer in {duration(SECONDS_TO_START)}")

    async def _list_tools(self) -> None:
        if self._client.server_capabilities.tools is None:
            return
        pages = [await self._client.list_tools()]
        while cursor := pages[-1].next_cursor:
            if len(pages) == _MOST_PAGES:
                raise TruffleError(f"Its list of tools runs past {_MOST_PAGES} pages")
            pages.append(await self._client.list_tools(cursor=cursor))
        self.tools = {tool.name: tool for page in pages for tool in page.tools}

    def _cause(self, error: object, detail: str | None = None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError) and error.__cause__:
            error = error.__cause__
        words = str(error) or type(error).__name__
        parts = words, self._transport.detail if detail is None else detail
        return "; ".join(quoted(part, self.address) for part in parts if part)
