"""One configured server over time: how long a cell waits for it, and when it is tried again."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import anyio
from mcp import types

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.tools.mcp.background import Background
from truffle_magic.tools.mcp.connection import Connection
from truffle_magic.tools.mcp.setting import Address, Program

PATIENCE = 20.0
"""Seconds that a cell waits for a start, which then goes on without it."""
SHORT_PATIENCE = 2.0
"""The same for a server that is busy, or that was slow to fail last time."""
_SLOW_FAILURE = 8.0


class Server:
    def __init__(self, name: str, background: Background) -> None:
        self.name = name
        self._title = f"The MCP server {one_line(name, 60)}"
        self._background = background
        self._connection: Connection | None = None
        self._wait_until = 0.0
        self._earlier_fault = ""

    @property
    def tools(self) -> dict[str, types.Tool]:
        return self._connection.tools if self._connection and self._connection.is_open else {}

    def end(self) -> None:
        if self._connection:
            self._connection.end()

    async def prepare(self, address: Address, on_start: Callable[[], object]) -> str:
        """Have the server up and its tools listed. Returns what the cell should be told, if any."""
        before, died = self._connection, None
        if before and before.address != address:
            before.end()
        if before and before.is_open:
            # One that is still at a call which was stopped keeps the tools it had.
            with anyio.move_on_after(SHORT_PATIENCE):
                await before.refresh()
            # Worth a line, since a program's state is gone. Sessions over HTTP often expire.
            died = before if before.is_over and isinstance(address, Program) else None
        try:
            await self._open(address, on_start)
        except TruffleError as error:
            return f"{self._title} {error} This cell runs without its tools."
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
        connection = self._connection
        if connection is None or connection.is_over:
            connection = self._start(address)
        if not connection.settled and time.monotonic() < self._wait_until:
            on_start()
            await self._wait_for(connection)
        if connection.is_open:
            return connection
        if connection.is_over:
            cause = connection.fault or "it was stopped"
            raise TruffleError(f"did not start ({cause}). {connection.transport.way_out}")
        last_time = f" (last time: {self._earlier_fault})" if self._earlier_fault else ""
        raise TruffleError(f"has not answered yet{last_time}, and is left to go on starting.")

    def _start(self, address: Address) -> Connection:
        before = self._connection
        was_slow = before and before.address == address and before.seconds_to_fail > _SLOW_FAILURE
        self._earlier_fault = before.fault if before and was_slow else ""
        self._wait_until = time.monotonic() + (SHORT_PATIENCE if was_slow else PATIENCE)
        self._connection = Connection(address, self._background, before.ended if before else None)
        return self._connection

    async def _wait_for(self, connection: Connection) -> None:
        try:
            with anyio.move_on_after(self._wait_until - time.monotonic()):
                await connection.settled.wait()
        except anyio.get_cancelled_exc_class():
            if not connection.settled:
                await connection.end_and_linger()
            raise
