"""The servers that the setting names, kept connected from cell to cell."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import anyio

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.core.offload import slow_import
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import AnyTool
from truffle_magic.tools.mcp.background import Background
from truffle_magic.tools.mcp.setting import Address, address_of

if TYPE_CHECKING:
    from truffle_magic.tools.mcp.server import Server

_NO_SDK = (
    "MCP servers need truffle_magic's extra [mcp]. Run %pip install 'PATH/TO/CLONE[mcp]'. "
    "This cell runs without their tools."
)


class McpServers:
    def __init__(self) -> None:
        self._background: Background | None = None
        self._servers: dict[str, Server] = {}

    async def tools(self, setting: Mapping[str, Any], emit: Emit) -> dict[str, AnyTool]:
        """Follow `setting`, and return the tools of each server that is up. Faults are notices."""
        addresses = _addresses(setting, emit)
        for name, server in self._servers.items():
            if name not in addresses:
                server.end()
        if not addresses or not await self._load(emit):
            return {}
        from truffle_magic.tools.mcp.tools import tools_of

        await self._prepare(addresses, emit)
        return tools_of((self._servers[name], address) for name, address in addresses.items())

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].end()
        if self._background:
            self._background.close()
            self._background = None

    async def _load(self, emit: Emit) -> bool:
        if self._background is None:
            emit(Status("Loading the MCP library"))
        try:
            await _import_sdk()
        except ImportError:  # Also an SDK that is too old.
            emit(Notice(_NO_SDK))
            return False
        return True

    async def _prepare(self, addresses: Mapping[str, Address], emit: Emit) -> None:
        from truffle_magic.tools.mcp.server import Server

        background = self._background = self._background or Background()
        notices = dict.fromkeys(addresses, "")  # In the servers' order, whichever answers first.
        starting: set[str] = set()

        def show() -> None:
            names = one_line(", ".join(sorted(starting)), 100)
            emit(Status(f"Starting the MCP server {names}" if starting else "Starting"))

        async def prepare(name: str) -> None:
            def on_start() -> None:
                starting.add(name)
                show()

            server = self._servers.setdefault(name, Server(name, background))
            notices[name] = await server.prepare(addresses[name], on_start)
            starting.discard(name)
            show()

        async with anyio.create_task_group() as group:
            for name in addresses:
                group.start_soon(prepare, name)
        for notice in filter(None, notices.values()):
            emit(Notice(notice))


def _addresses(setting: Mapping[str, Any], emit: Emit) -> dict[str, Address]:
    addresses = {}
    for name in sorted(setting, key=str):
        try:
            addresses[name] = address_of(name, setting[name])
        except TruffleError as error:
            emit(Notice(str(error)))
    return addresses


@slow_import
def _import_sdk() -> None:
    from truffle_magic.tools.mcp import tools  # noqa: F401
