"""The SDK's two transports, set up for a kernel, and what each knows about a fault."""

import os
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import anyio.to_thread
import httpx2
import psutil
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from truffle_magic.core.errors import setting
from truffle_magic.core.limits import MB
from truffle_magic.models.providers import is_this_machine
from truffle_magic.process.programs import search_path
from truffle_magic.process.spawn import under_keeper
from truffle_magic.process.stderr import StderrTail
from truffle_magic.tools.mcp.setting import Endpoint, Program

_MARK = "TRUFFLE_MCP_SERVER"
_SECONDS_FOR_LAST_WORDS = 0.2
_LARGEST_EVENT = 64 * MB  # The SDK's 1 MB is less than one screenshot.


class Stdio:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._mark = os.urandom(8).hex()
        self._stderr = StderrTail()
        self.has_answered = False

    @property
    def way_out(self) -> str:
        return f"Check its command, args and env in {setting('mcp_servers')}."

    @property
    def detail(self) -> str:
        return self._stderr.complaint()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        command, *args = under_keeper(self._program.argv)
        # The SDK adds a few harmless variables, such as HOME, and no others.
        env = {"PATH": search_path(), **self._program.env, _MARK: self._mark}
        server = StdioServerParameters(command=command, args=args, env=env)
        reader, writer = os.pipe()
        drain = threading.Thread(target=self._drain, args=[reader], daemon=True)
        drain.start()
        # Shielded at first: cancelling a spawn kills the keeper, which would orphan the server.
        with open(writer, "w") as stderr, anyio.CancelScope(shield=True) as spawning:
            try:
                async with stdio_client(server, stderr) as streams:
                    stderr.close()
                    spawning.shield = False
                    try:
                        yield streams
                    finally:
                        if not self.has_answered:
                            self._terminate()
            finally:
                spawning.shield = True
                await anyio.to_thread.run_sync(drain.join, _SECONDS_FOR_LAST_WORDS)

    def _drain(self, reader: int) -> None:
        with open(reader, "rb") as pipe:
            while chunk := pipe.read1():
                self._stderr.write(chunk)

    def _terminate(self) -> None:
        """The SDK would close its input and wait 2 s, and does not say which process it is."""
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get(_MARK) == self._mark:
                    child.terminate()


class Http:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.has_answered = False
        self.detail = ""
        """The status of the last request if it was refused, which the SDK's errors leave out."""

    @property
    def way_out(self) -> str:
        return f"Check that it is running, and its url and headers in {setting('mcp_servers')}."

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        url = self._endpoint.url
        async with (
            httpx2.AsyncClient(
                headers=self._endpoint.headers,
                timeout=httpx2.Timeout(None, connect=10),  # A call may be silent for hours.
                verify=httpx2.create_ssl_context(),
                trust_env=not is_this_machine(httpx2.URL(url).host),
                event_hooks={"request": [self._note], "response": [self._note]},
            ) as client,
            streamable_http_client(
                url,
                http_client=client,
                max_sse_event_size=_LARGEST_EVENT,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _note(self, message: httpx2.Request | httpx2.Response) -> None:
        if isinstance(message, httpx2.Request):
            if message.method == "POST":
                self.detail = ""
        elif message.request.method == "POST" and message.is_error:
            self.detail = f"HTTP {message.status_code} {message.reason_phrase}"
