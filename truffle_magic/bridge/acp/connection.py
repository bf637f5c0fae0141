"""One run of an agent's program, under a keeper, and JSON-RPC with it."""

import itertools
import json
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import psutil

from truffle_magic.bridge.acp.agents import Agent
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB, MB, Limits
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.nesting import decode_json
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import clean, one_line
from truffle_magic.core.work import Waiting
from truffle_magic.process.backends.local import environment
from truffle_magic.process.command import Command
from truffle_magic.process.spec import CommandSpec, Launch
from truffle_magic.process.stderr import StderrTail
from truffle_magic.process.trees import Trees
from truffle_magic.secrets.masking import Secrets

Message = dict[str, Any]

_VERSION = 1
_AUTH_REQUIRED, _NO_SUCH_METHOD = -32000, -32601
_SECONDS_TO_START = 60
_SECONDS_TO_CANCEL = 0.5
_MAX_MESSAGE = 64 * MB
_CHECK = "Check that it runs in a terminal, and its command and args in Truffle.acp_agents."


class NotLoggedIn(TruffleError):
    pass


class Refusal(TruffleError):
    """The agent answered a request with an error."""


class Connection:
    """It runs on threads, so it outlasts any event loop. As `Work`, it ends the whole program."""

    def __init__(self, agent: Agent, folder: str, limits: Limits) -> None:
        self.session = ""
        self.own: set[psutil.Process] = set()
        """Its processes from before its first prompt. Any other counts as a command."""
        self.notes: list[str] = []
        """What went wrong as its commands were ended."""
        self._commands = Trees()
        self.listener: Callable[[Message], object] | None = None
        """Gets the agent's requests and notifications, on the thread that reads them."""
        self._agent, self._secrets = agent, Secrets.from_environment(agent.own_env)
        self._numbers = itertools.count(1)
        self._awaited: dict[object, tuple[Milestone, Message]] = {}
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._line, self._stderr, self._fault = bytearray(), StderrTail(), ""
        self._ending, self._deadline = Milestone(), math.inf
        self._over = Milestone()
        """No more answers will come."""
        reader, writer = os.pipe()
        threading.Thread(target=self._write, args=[writer], name="truffle-acp", daemon=True).start()
        launch = Launch(agent.argv, folder, environment(agent.own_env), requests=reader)
        spec = CommandSpec(launch=launch, limits=limits, wants_result=True, log=os.devnull)
        try:
            self.command = Command(spec, on_output=self._read)
        except TruffleError:
            self._unsent.put(b"")
            raise
        finally:
            os.close(reader)
        self.command.ended.then(self._over.reach)
        self.command.ended.then(self._ending.reach)
        threading.Thread(target=self._end_when_told, name="truffle-acp", daemon=True).start()

    @property
    def is_open(self) -> bool:
        return not (self._ending.reached or self._over.reached)

    def processes(self) -> set[psutil.Process]:
        """Without its keeper."""
        with suppress(psutil.Error):
            if not self.command.gone.reached:
                return set(psutil.Process(self.command.pid).children(recursive=True))
        return set()

    async def initialize(self) -> Message:
        """Returns the agent's capabilities. We offer no files and no terminal: it has its own."""
        client = {"name": "truffle_magic", "version": str(_VERSION)}
        with anyio.move_on_after(_SECONDS_TO_START):
            greeting = await self.request(
                "initialize", protocolVersion=_VERSION, clientCapabilities={}, clientInfo=client
            )
            if greeting.get("protocolVersion") != _VERSION:
                raise TruffleError(
                    f"{self._agent} does not speak version {_VERSION} of the Agent Client "
                    "Protocol. Update it, and truffle_magic too."
                )
            return dict(greeting.get("agentCapabilities") or {})
        raise TruffleError(f"{self._agent} did not answer in {_SECONDS_TO_START} s. {_CHECK}")

    async def request(self, method: str, **params: object) -> Message:
        number = next(self._numbers)
        answered, reply = self._awaited[number] = Milestone(), Message()
        unhook = self._over.then(answered.reach)
        self.send(id=number, method=method, params=params)
        try:
            await answered.wait()
        finally:
            unhook()
        match reply:
            case {"error": {"code": code}} if code == _AUTH_REQUIRED:
                raise NotLoggedIn(f"{self._agent} is not logged in. {self._agent.way_to_log_in}")
            case {"error": dict(error)}:
                said = f"{error.get('message')} {error.get('data') or ''}"
                raise Refusal(
                    f"{self._agent} failed: {self._quoted(said).rstrip('.')}. "
                    "Mend that in the agent's own set-up, or try again."
                )
            case {"result": dict() | None as result}:
                return result or {}
        raise self.failure(json.dumps(reply) if reply else "")

    def send(self, **message: object) -> None:
        self._unsent.put(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def decline(self, message: Message) -> None:
        if "id" in message:
            self.send(id=message["id"], error={"code": _NO_SUCH_METHOD, "message": "Not offered"})

    def failure(self, printed: str = "") -> TruffleError:
        if printed := printed or self._fault:
            return TruffleError(
                f"{self._agent} printed something other than the Agent Client Protocol: "
                f"{self._quoted(printed)!r}. {_CHECK}"
            )
        said = self._quoted(self._stderr.complaint())
        cause = ": ".join(filter(None, [str(self.command.exit), said]))
        way_out = "The next prompt starts it again." if self.session else _CHECK
        return TruffleError(f"{self._agent} ended ({cause}). {way_out}")

    @property
    def waiting(self) -> Waiting | None:
        return self._commands.waiting or self.command.waiting

    def end(self, grace: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._ending.reach()
        if not grace:
            self.command.end(0)

    async def settle(self) -> None:
        await self.command.settle()

    def _end_when_told(self) -> None:
        """A cancel lets the agent save its session. Most leave processes, so its tree goes too."""
        self._ending.join()
        unanswered = list(self._awaited.values())[-1:] if self.session else []
        # Its cancel would give the commands no time to save, and left to run it would go on.
        with _suspended(self.own):
            if self.own and not self.command.ended.reached:  # Else its keeper is ending them.
                for process in self.processes() - self.own:
                    self._commands.add(process.pid)
                self.notes = self._commands.end(lambda: self._deadline)
            if unanswered:
                self.send(method="session/cancel", params={"sessionId": self.session})
        for answered, _ in unanswered:
            self._over.then(answered.reach)
            answered.join(_SECONDS_TO_CANCEL)
        if not self.command.ended.reached:
            self.command.end(max(0.0, self._deadline - time.monotonic()))
        self._unsent.put(b"")

    def _write(self, writer: int) -> None:
        with suppress(OSError), open(writer, "wb") as pipe:
            while line := self._unsent.get():
                pipe.write(line)
                pipe.flush()

    def _read(self, _: bytes, out: bytes, err: bytes) -> None:
        self._stderr.write(err)
        for piece in out.splitlines(keepends=True):
            if self._fault:
                return
            self._line += piece if self._line else piece.lstrip()
            is_open = self._line[:1] in b"{" and len(self._line) < _MAX_MESSAGE
            if self._line.endswith(b"\n") or not is_open:
                line, self._line = self._line.decode(errors="replace"), bytearray()
                self._take(line)

    def _take(self, line: str) -> None:
        message: Any = None
        with suppress(ValueError):
            message = decode_json(line)
        match message:
            case {"method": str()}:
                (self.listener or self.decline)(message)
            case {"id": int() | str() | None as number}:
                if awaited := self._awaited.pop(number, None):
                    awaited[1].update(message)
                    awaited[0].reach()
            case _:
                self._fault = line[: 4 * KB]
                self._over.reach()

    def _quoted(self, text: str) -> str:
        return one_line(self._secrets.mask(clean(strip_colour(text))), 300)


@contextmanager
def _suspended(processes: Collection[psutil.Process]) -> Iterator[None]:
    try:
        for process in processes:
            with suppress(psutil.Error):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.resume()
