"""An agent from one cell to the next: its program, its session, and our tools for it."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio
import psutil

from truffle_magic.agent.conversation import Turn
from truffle_magic.agent.run import Run
from truffle_magic.bridge.acp.agents import Agent
from truffle_magic.bridge.acp.connection import Connection, Message, NotLoggedIn, Refusal
from truffle_magic.bridge.calls import listed
from truffle_magic.bridge.tool_server import SERVER_NAME, RemoteCall, ToolServer
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_working_folder
from truffle_magic.core.limits import Limits
from truffle_magic.process import landlock
from truffle_magic.process.spawn import SERVER_GRACE

_SECONDS_TO_ANSWER = 30
_SECONDS_TO_START_A_SERVER, _SECONDS_TO_LIST = 0.3, 5


class AcpClient:
    """Our conversation is the record. The agent's session is used for as long as it agrees."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.connection: Connection | None = None
        self.capabilities: Message = {}
        self.known: list[str] = []
        """The ids of the turns that its session holds."""
        self.terms = ""
        """What the user was last told of our promises that do not hold for it."""
        self.take_call: Callable[[RemoteCall], object] | None = None
        self.hand_over: Callable[[], Awaitable[None]] | None = None
        """Ends the snapshot that follows what its last turn left running."""
        self._session = ""
        self._place: object = None

    async def open(self, run: Run, earlier: Sequence[Turn], fence: list[str] | None) -> Connection:
        """The program is `run`'s work from its start. Afterwards, `known` starts `earlier`."""
        folder = real_working_folder()
        if self.known != [turn.id for turn in earlier[: len(self.known)]]:
            self._session = ""
        # A process keeps the fence that it was started behind.
        place, self._place = self._place, (folder, fence and set(fence))
        if old := self.connection:
            run.scope.add(old)
            if old.is_open and self._session and place == self._place:
                return old
            self.close()
            await old.settle()
        token = landlock.writable.set(lambda: fence and [*fence, *self._state()])
        try:
            self.connection = connection = Connection(self.agent, folder, run.limits)
        finally:
            landlock.writable.reset(token)
        run.scope.add(connection)
        server = ToolServer(
            self._take_call, listed(run.tools.values()), agent=connection.command.pid
        )
        connection.command.ended.then(server.close)
        self.capabilities = await connection.initialize()
        await self._join(connection, cwd=folder, mcpServers=[_mcp_server(server)])
        connection.session = self._session
        await _until_it_has_our_tools(connection, server)
        connection.own = connection.processes()
        return connection

    @property
    def own_pids(self) -> set[int]:
        if not (connection := self.connection):
            return set()
        return {connection.command.pid, *(process.pid for process in connection.own)}

    def close(self) -> None:
        if self.connection:
            self.connection.end(SERVER_GRACE)
        self.connection = None

    async def _join(self, connection: Connection, **where: object) -> None:
        can_resume = (self.capabilities.get("sessionCapabilities") or {}).get("resume") is not None
        if self._session and (can_resume or self.capabilities.get("loadSession")):
            with suppress(Refusal):  # It was ended before it had saved any.
                method = "session/resume" if can_resume else "session/load"
                await connection.request(method, sessionId=self._session, **where)
                return
        self._session, self.known = "", []
        self._session = str((await connection.request("session/new", **where)).get("sessionId"))

    def _take_call(self, call: RemoteCall) -> None:
        if take := self.take_call:
            take(call)
        else:
            call.refuse("The kernel is the user's until their next prompt.")

    def _state(self) -> list[str]:
        """It could not make these itself, since it may not write in the folder above."""
        for path in self.agent.state:
            if not path.endswith(".json"):
                with suppress(OSError):
                    os.makedirs(path, mode=0o700, exist_ok=True)
        return self.agent.state


async def check_login(agent: Agent, limits: Limits) -> str:
    """Starts it, and sends no prompt."""
    folder = real_working_folder()
    connection = Connection(agent, folder, limits)
    try:
        with anyio.move_on_after(_SECONDS_TO_ANSWER):
            capabilities, state = await connection.initialize(), None
            if (capabilities.get("auth") or {}).get("status") is not None:
                state = (await connection.request("auth/status")).get("state")
            if state == "unauthenticated":
                raise NotLoggedIn(f"{agent} is not logged in. {agent.way_to_log_in}")
            if state in ("authenticated", "not_required"):
                return f"{agent} is logged in."
            await connection.request("session/new", cwd=folder, mcpServers=[])
            return f"{agent} opens a session without asking for a login."
        raise TruffleError(f"{agent} did not answer. Check that it runs in a terminal.")
    finally:
        connection.end(0)
        with anyio.CancelScope(shield=True):
            await connection.settle()


async def _until_it_has_our_tools(connection: Connection, server: ToolServer) -> None:
    """Some would take a prompt without them. One may also start the server only on demand."""

    def has_started() -> bool:
        commands = (each.as_dict(["cmdline"], [])["cmdline"] for each in connection.processes())
        with suppress(psutil.Error):
            return any("mcp" in command for command in commands)
        return True

    with anyio.move_on_after(_SECONDS_TO_START_A_SERVER):
        await server.listed.wait()
    if not server.listed.reached and has_started():
        with anyio.move_on_after(_SECONDS_TO_LIST):
            await server.listed.wait()


def _mcp_server(server: ToolServer) -> Message:
    args = ["-P", "-m", "truffle_magic.cli", "mcp", "--connection-file", str(server.path)]
    path = os.environ.get("PYTHONPATH")
    env = [{"name": "PYTHONPATH", "value": path}] if path else []
    return {"name": SERVER_NAME, "command": sys.executable, "args": args, "env": env}
