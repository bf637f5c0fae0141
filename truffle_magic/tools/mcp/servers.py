"""The servers that the setting names, kept connected from turn to turn."""

import time
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import anyio

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.core.offload import slow_import
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import AnyTool

if TYPE_CHECKING:
    from truffle_magic.tools.mcp.server import Server

_SECONDS_TO_CLOSE = 5


class McpServers:
    def __init__(self) -> None:
        self._servers: dict[str, Server] = {}
        weakref.finalize(self, _end_all, self._servers)  # A script may just drop its agent.

    async def tools(self, setting: Mapping[str, Any], emit: Emit) -> dict[str, AnyTool]:
        """Follow `setting`, and return the tools of each server that is up. Faults are notices."""
        _end_all({name: each for name, each in self._servers.items() if name not in setting})
        if not setting or not (self._servers or await _load(emit)):
            return {}
        from truffle_magic.tools.mcp.server import Server
        from truffle_magic.tools.mcp.setting import Address, address_of
        from truffle_magic.tools.mcp.tools import tools_of

        addresses: dict[str, Address] = {}
        notices: dict[str, str] = {}
        starting: set[str] = set()

        def show() -> None:
            names = one_line(", ".join(sorted(starting)), 100)
            emit(Status(f"Starting the MCP server {names}" if starting else "Starting"))

        async def prepare(name: str) -> None:
            def on_start() -> None:
                starting.add(name)
                show()

            notices[name] = await self._servers[name].prepare(addresses[name], on_start)
            starting.discard(name)
            show()

        for name in sorted(setting, key=str):
            server = self._servers.setdefault(name, Server(str(name)))
            try:
                addresses[name] = address_of(name, setting[name])
            except TruffleError as error:
                server.end()
                emit(Notice(str(error)))
        async with anyio.create_task_group() as group:
            for name in addresses:
                group.start_soon(prepare, name)
        for name in filter(notices.get, addresses):  # In this order, whichever answered first.
            emit(Notice(notices[name]))
        return tools_of((self._servers[name], address) for name, address in addresses.items())

    def close(self) -> None:
        _end_all(self._servers)
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        for server in self._servers.values():
            if server.connection:
                server.connection.ended.join(max(deadline - time.monotonic(), 0))


def _end_all(servers: Mapping[str, "Server"]) -> None:
    for server in servers.values():
        server.end()


async def _load(emit: Emit) -> bool:
    emit(Status("Loading the MCP library"))
    try:
        await _import_sdk()
    except ImportError:  # Also an SDK that is too old.
        way_out = advice(
            cell="Run %pip install 'PATH/TO/CLONE[mcp]'. This cell runs without their tools.",
            script="Run pip install 'PATH/TO/CLONE[mcp]'. This turn runs without their tools.",
        )
        emit(Notice(f"MCP servers need truffle_magic's extra [mcp]. {way_out}"))
        return False
    return True


@slow_import
def _import_sdk() -> None:
    from truffle_magic.tools.mcp import tools  # noqa: F401
