"""One configured server over time: how long a cell waits for it, and when it is tried again."""

import time
from collections.abc import Callable
from typing import Any

import anyio
from mcp import types

from truffle_magic.core.errors import TruffleError, advice, setting
from truffle_magic.core.text import one_line
from truffle_magic.tools.mcp.connection import Connection
from truffle_magic.tools.mcp.setting import Address, Program

PATIENCE = 20.0
"""Seconds that a cell waits for a start, which then goes on without it."""
SHORT_PATIENCE = 2.0
"""The same for a server that is busy, or that was slow to fail last time."""
_SLOW_FAILURE = 8.0


class Server:
    def __init__(self, name: str) -> None:
        self.name = name
        self._title = f"The MCP server {one_line(name, 60)}"
        self.connection: Connection | None = None
        self._slow_fault = ""

    @property
    def tools(self) -> dict[str, types.Tool]:
        return self.connection.tools if self.connection and self.connection.is_open else {}

    @property
    def instructions(self) -> str:
        return self.connection.instructions.strip() if self.connection else ""

    def end(self) -> None:
        if self.connection:
            self.connection.ending.abort()

    async def prepare(self, address: Address, on_start: Callable[[], object]) -> str:
        """Have the server up and its tools listed. Returns what the cell should be told, if any."""
        before, died = self.connection, None
        if before and before.address != address:
            self.end()
        if before and before.is_open:
            # One that is still at a call which was stopped keeps the tools it had.
            with anyio.move_on_after(SHORT_PATIENCE):
                await before.refresh()
            # Worth a line, since a program's state is gone. Sessions over HTTP often expire.
            died = before if not before.is_open and isinstance(address, Program) else None
        try:
            await self._open(address, on_start)
        except TruffleError as error:
            unit = advice(cell="cell", script="turn")
            return f"{self._title} {error} This {unit} runs without its tools."
        return f"{self._title} had ended ({died.fault}), and was started again." if died else ""

    async def call(
        self, address: Address, name: str, arguments: dict[str, Any], show: Callable[[str], object]
    ) -> types.CallToolResult:
        try:
            connection = await self._open(address, lambda: show("Starting the server"))
            show("")
            return await connection.call(name, arguments, show)
        except TruffleError as error:
            raise TruffleError(f"{self._title} {error}") from None

    async def _open(self, address: Address, on_start: Callable[[], object]) -> Connection:
        if (connection := self.connection) is None:
            connection = self.connection = Connection(address, None)
        elif connection.ending.aborted:
            was_slow = connection.address == address and connection.seconds_to_fail > _SLOW_FAILURE
            self._slow_fault = connection.fault if was_slow else ""
            connection = self.connection = Connection(address, connection.ended)
        if not connection.settled.reached:
            on_start()
            await _wait_for(connection, SHORT_PATIENCE if self._slow_fault else PATIENCE)
        if connection.ending.aborted:
            way_out = f"Check {address.to_check} in {setting('mcp_servers')}."
            raise TruffleError(f"did not start ({connection.fault}). {way_out}")
        if not connection.is_open:
            last_time = f" (last time: {self._slow_fault})" if self._slow_fault else ""
            raise TruffleError(f"has not answered yet{last_time}, and is left to go on starting.")
        return connection


async def _wait_for(connection: Connection, patience: float) -> None:
    try:
        with anyio.move_on_after(connection.started_at + patience - time.monotonic()):
            await connection.settled.wait()
    except anyio.get_cancelled_exc_class():
        if not connection.settled.reached:
            await connection.end_and_linger()
        raise
