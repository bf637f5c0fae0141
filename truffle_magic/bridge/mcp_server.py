"""``truffle mcp``: an MCP server on standard input and output, which passes calls to a kernel."""

import json
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import anyio
import psutil
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server

from truffle_magic.bridge.connection_file import ConnectionInfo, all_servers
from truffle_magic.bridge.tool_server import LISTED, SERVER_NAME
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_working_folder
from truffle_magic.core.offload import off_loop

_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_BETWEEN_REPORTS = 2.0
_LOST = (
    "The kernel ended, or stopped sharing, before it answered. "
    "Ask the user to run %truffle share in the notebook."
)


class Finder:
    """Looks anew for each call, since the user may share late, or again after a restart."""

    def __init__(self, notebook: str, file: Path | None) -> None:
        self._notebook, self._file, self._folder = notebook, file, real_working_folder()
        self._called = ""
        self.pids = [os.getpid(), *(parent.pid for parent in psutil.Process().parents())]

    def candidates(self) -> list[ConnectionInfo]:
        if self._file:
            return list(filter(None, [ConnectionInfo.read(self._file)]))
        servers = all_servers()
        # The agent of a cell may have us in its own settings too, and would wait behind that cell.
        if of_the_cell := [each for each in servers if each.agent in self.pids]:
            return of_the_cell
        names = list(filter(None, [self._notebook, self._called]))
        shared = [each for each in servers if self._folder in each.folders]
        return [each for each in shared if all(map(each.is_named, names))]

    def chosen(self) -> ConnectionInfo:
        match self.candidates():
            case [info]:
                return info
            case []:
                name = self._called or self._notebook
                what = f"{name} is not" if name else "No notebook is"
                raise TruffleError(
                    f"{what} shared in {self._folder}. Run %truffle share in the notebook, and "
                    "start the agent in its folder."
                )
            case servers:
                names = ", ".join(f"{info.notebook} (process {info.pid})" for info in servers)
                raise TruffleError(
                    f"Several notebooks are shared here: {names}. Put a name or a number after "
                    "truffle mcp, or run %truffle share off in the others."
                )

    def keep_to(self, info: ConnectionInfo) -> None:
        """Or the end of one notebook's sharing would send the calls to another's variables."""
        self._called = info.notebook


class Relay:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._listed: list[dict[str, Any]] = []
        self._announce: Callable[[], Awaitable[None]] | None = None

    async def serve(self) -> None:
        try:
            instructions = self._finder.chosen().instructions
        except TruffleError as error:
            print(instructions := str(error), file=sys.stderr, flush=True)
        server = Server(
            SERVER_NAME,
            instructions=instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        async with stdio_server() as (reader, writer), anyio.create_task_group() as group:
            group.start_soon(self._watch_for_tools)
            await server.run(reader, writer, options)
            group.cancel_scope.cancel()

    def _tools(self) -> list[dict[str, Any]]:
        """They stay when sharing ends, so that a call can be told the way out."""
        with suppress(TruffleError):
            return next((info.tools for info in self._finder.candidates()), self._listed)
        return self._listed

    async def _watch_for_tools(self) -> None:
        while True:
            await anyio.sleep(_SECONDS_BETWEEN_LOOKS)
            if self._announce and self._tools() != self._listed:
                announce, self._announce = self._announce, None
                await announce()

    async def _list_tools(
        self, context: ServerRequestContext[Any], _: object
    ) -> types.ListToolsResult:
        self._listed, self._announce = self._tools(), context.session.send_tool_list_changed
        with suppress(TruffleError):
            await _pass_on(LISTED, self._finder.chosen(), context.session.report_progress)
        return types.ListToolsResult.model_validate({"tools": self._listed})

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        greeting = context.session.client_params
        client = greeting.client_info.name if greeting else "An agent"
        call: dict[str, object] = {"name": params.name, "arguments": params.arguments or {}}
        call |= {"client": client, "pids": self._finder.pids}
        try:
            self._finder.keep_to(info := self._finder.chosen())
            result = await _pass_on(call, info, context.session.report_progress)
        except TruffleError as error:
            result = {"content": [{"type": "text", "text": str(error)}], "isError": True}
        return types.CallToolResult.model_validate(result)


async def _pass_on(
    call: object, info: ConnectionInfo, report: Callable[[float, None, str], Awaitable[None]]
) -> dict[str, Any]:
    """Progress is reported from here, since the kernel may be held up in C code."""
    status = "Waiting for the kernel"

    async def keep_reporting() -> None:
        began = time.monotonic()
        while True:
            await anyio.sleep(_SECONDS_BETWEEN_REPORTS)
            await report(round(time.monotonic() - began), None, status)

    def connect() -> Any:
        return Client(info.address, authkey=info.key.encode())

    news: dict[str, Any] = {}
    async with anyio.create_task_group() as group:
        group.start_soon(keep_reporting)
        with suppress(OSError, EOFError, AuthenticationError), await off_loop(connect) as kernel:
            kernel.send_bytes(json.dumps(call).encode())
            while "content" not in news:
                if await anyio.to_thread.run_sync(kernel.poll, _POLL_SECONDS):
                    news = json.loads(kernel.recv_bytes())
                    status = news.get("status", status)
                elif not info.is_alive:  # A forked worker may keep its socket open.
                    break
        group.cancel_scope.cancel()
    if "content" not in news:
        raise TruffleError(_LOST)
    return news


def serve(notebook: str, file: Path | None) -> None:
    # Python's handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        anyio.run(Relay(Finder(notebook, file)).serve)
    except* BrokenPipeError:
        pass  # The client has gone.
