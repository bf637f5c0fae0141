"""The kernel's end of ``truffle mcp``: a local socket that takes one call on each connection.

So a call is given up by closing its connection, which a client that dies does too.
"""

import atexit
import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge
from typing import Any

from truffle_magic.bridge.connection_file import ConnectionInfo, birth_of, private_folder
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone

SERVER_NAME = "truffle"
LISTED = "listed"
"""Sent in place of a call."""
_POLL_SECONDS = 0.05


@dataclass(eq=False)
class RemoteCall:
    """Safe in any thread."""

    client: str
    pids: list[int]
    """Of ``truffle mcp``, and of the processes above it."""
    name: str
    arguments: dict[str, Any]
    status: str = ""
    """The client passes it on as progress."""
    abandoned: Milestone = field(default_factory=Milestone)
    answered: Milestone = field(default_factory=Milestone)
    result: dict[str, Any] = field(default_factory=dict)

    def answer(self, content: list[dict[str, str]], *, failed: bool) -> None:
        """Only the first answer counts."""
        self.result = self.result or {"content": content, "isError": failed}
        self.answered.reach()

    def refuse(self, text: str) -> None:
        self.answer([{"type": "text", "text": text}], failed=True)


class ToolServer:
    def __init__(
        self,
        take: Callable[[RemoteCall], object],
        tools: list[dict[str, Any]],
        *,
        instructions: str = "",
        notebook: str = "",
        folders: Sequence[str] = (),
        agent: int = -1,
    ) -> None:
        """`take` is called on the connection's own thread, and must not block."""
        self._take, self._is_closed = take, False
        self.listed = Milestone()
        """A client has been given its tools."""
        self.path = private_folder() / f"{os.urandom(8).hex()}.json"
        address = str(self.path.with_suffix(".socket"))
        if sys.platform == "win32":
            address = rf"\\.\pipe\truffle-{self.path.stem}"
        self._listener = Listener(address, backlog=64)
        self.info = ConnectionInfo(
            address=address,
            key=os.urandom(32).hex(),
            pid=os.getpid(),
            born=birth_of(os.getpid()),
            notebook=notebook,
            folders=list(folders),
            agent=agent,
            instructions=instructions,
            tools=tools,
        )
        self.info.write(self.path)
        atexit.register(self.close)
        threading.Thread(target=self._listen, name="truffle-tools", daemon=True).start()

    def close(self) -> None:
        if self.info.pid == os.getpid() and not self._is_closed:  # Not in a forked worker.
            self._is_closed = True
            atexit.unregister(self.close)
            self.path.unlink(missing_ok=True)
            with suppress(OSError):
                Client(self.info.address).close()  # Nothing else ends an accept.

    def _listen(self) -> None:
        with suppress(OSError), self._listener:
            while not self._is_closed:
                arguments = [self._listener.accept()]
                threading.Thread(
                    target=self._serve, args=arguments, name="truffle-tools", daemon=True
                ).start()

    def _serve(self, connection: Any) -> None:
        with connection, suppress(OSError, EOFError, AuthenticationError):
            deliver_challenge(connection, self.info.key.encode())
            answer_challenge(connection, self.info.key.encode())
            if (asked := json.loads(connection.recv_bytes())) == LISTED:
                self.listed.reach()
                return
            self._take(call := RemoteCall(**asked))
            try:
                told = ""
                while not call.answered.join(_POLL_SECONDS):
                    if connection.poll():
                        return
                    if told != (told := call.status):
                        connection.send_bytes(json.dumps({"status": told}).encode())
                connection.send_bytes(json.dumps(call.result).encode())
            finally:
                if not call.answered.reached:
                    call.abandoned.reach()


def require_sdk(what: str) -> None:
    if find_spec("mcp") is None:
        raise TruffleError(
            f"{what} needs truffle_magic's extra [mcp]. "
            f"Run {sys.executable} -m pip install 'PATH/TO/CLONE[mcp]'"
        )
