"""One run of llama.cpp's ``llama-server``."""

import json
import os
import re
import secrets
import signal
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import anyio
import psutil

from truffle_magic.compat.psutil import tcp_sockets
from truffle_magic.core.errors import TruffleError, advice, setting
from truffle_magic.core.limits import KB
from truffle_magic.core.offload import off_loop
from truffle_magic.core.text import one_line
from truffle_magic.process.command import Command
from truffle_magic.process.programs import find_program
from truffle_magic.process.spec import CommandSpec, Launch

_LOOPBACK = "127.0.0.1"
_FEW_THREADS = 4
_POLL_SECONDS = 0.05
_KILLED = 128 + 9
_LOG_PREFIX = re.compile(r"^[\d.]+ [A-Z] ")
_ERROR_LINE = re.compile(r"^[\d.]+ E |^error\b")
_FAULT_WORDS = re.compile(r"\berror\b|\bfailed\b|^Cannot run", re.IGNORECASE)


def server_program() -> str:
    if program := find_program("llama-server"):
        return program
    path = advice(cell="the kernel's PATH", script="PATH")
    raise TruffleError(
        f"A local: model needs llama.cpp's llama-server, which is not on {path}. Install "
        "it with conda install -c conda-forge llama.cpp, brew install llama.cpp or "
        "winget install llama.cpp."
    )


def default_threads() -> int:
    cores = psutil.cpu_count(logical=False) or _FEW_THREADS
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return min(_FEW_THREADS, cores, allowed)


@dataclass(frozen=True)
class Setup:
    """Turns with equal setups share a server."""

    program: str
    weights: Path
    modified: float
    """When the weights were written, so that a replaced file is loaded anew."""
    window: int
    threads: int
    gpu: bool

    def argv(self) -> list[str]:
        options = {
            "--model": self.weights,
            "--alias": self.weights.stem,
            "--host": _LOOPBACK,
            "--port": 0,  # A port chosen here could be taken before the server binds it.
            "--ctx-size": self.window,
            "--parallel": 1,
            "--threads": self.threads,
            # The server notices a closed connection only between batches.
            "--batch-size": 512 if self.gpu else 128,
            **({} if self.gpu else {"--device": "none"}),
        }
        return [self.program, "--jinja", *(str(word) for pair in options.items() for word in pair)]

    def environment(self, key: str) -> dict[str, str]:
        # LLAMA_* variables that were meant for another server could open this one up, or move it.
        env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        env |= {f"{pool}_NUM_THREADS": str(self.threads) for pool in ("OMP", "MKL", "OPENBLAS")}
        env |= {} if self.gpu else {"CUDA_VISIBLE_DEVICES": ""}
        # Megabytes for the prompts of agents that are waiting. Its default is 8192.
        return env | {"LLAMA_API_KEY": key, "LLAMA_ARG_CACHE_RAM": "1024"}


@dataclass(frozen=True)
class Loaded:
    url: str
    window: int
    """May be less than was asked for, if the model was trained on less."""
    calls_tools: bool
    reads_calls: bool
    """Without that, the model's calls stay in its text."""


class Server:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.key = secrets.token_hex()
        self.loaded: Loaded | None = None
        # Not the notebook's folder: llama.cpp loads libraries from the current one.
        launch = Launch(setup.argv(), os.path.dirname(setup.program), setup.environment(self.key))
        self.child = Command(CommandSpec(launch=launch, log=os.devnull))

    async def load(self) -> Loaded:
        port: int | None = None
        while self.loaded is None:
            if self.child.ended.reached:
                raise self.failure()
            await anyio.sleep(_POLL_SECONDS)
            if port is None:
                port = await off_loop(self._port)
            if port is not None:
                self.loaded = await off_loop(partial(self._describe, port))
        return self.loaded

    def failure(self) -> TruffleError:
        """Why it has ended."""
        status, lines = self.child.join().status, self.child.tail(200, 50 * KB).text.splitlines()
        way_out = "Check the file and that llama.cpp is up to date, or choose another model."
        if status == _KILLED:
            cause = "it was killed, perhaps for lack of memory"
            way_out = f"Try again, choose a smaller model, or lower {setting('context_window')}."
        elif status - 128 in signal.valid_signals():
            cause = signal.strsignal(status - 128) or f"signal {status - 128}"
        elif self.loaded:
            cause = f"exit status {status}"
            way_out = advice(cell="Run the cell again.", script="Try again.")
        else:
            # The first error is the cause, and the later ones are its consequences.
            faults = [*filter(_ERROR_LINE.search, lines), *filter(_FAULT_WORDS.search, lines)]
            line = next(filter(None, [*faults, *reversed(lines)]), f"exit status {status}")
            cause = one_line(_LOG_PREFIX.sub("", line).replace(self.key, "…"), 300).rstrip(".")
        event = "ended while running" if self.loaded else "could not load"
        return TruffleError(f"llama-server {event} {self.setup.weights.name}: {cause}. {way_out}")

    def _port(self) -> int | None:
        """From its own sockets, so that the key never goes to another user's."""
        with suppress(psutil.Error):
            top = psutil.Process(self.child.pid)
            for process in [*top.children(recursive=True), top]:
                for socket in tcp_sockets(process):
                    if socket.status == psutil.CONN_LISTEN and socket.laddr:
                        return int(socket.laddr.port)
        return None

    def _describe(self, port: int) -> Loaded | None:
        """None while the model is loading."""
        with closing(HTTPConnection(_LOOPBACK, port, timeout=5)) as connection:
            try:
                connection.request("GET", "/props", headers={"Authorization": f"Bearer {self.key}"})
                response = connection.getresponse()
                body = response.read()
            except (OSError, HTTPException):
                return None
        if response.status == HTTPStatus.SERVICE_UNAVAILABLE:
            return None
        try:
            properties = json.loads(body)
            template = properties.get("chat_template_caps", {})
            return Loaded(
                f"http://{_LOOPBACK}:{port}/v1",
                window=properties["default_generation_settings"]["n_ctx"],
                calls_tools=template.get("supports_tools", True),
                reads_calls=template.get("supports_tool_calls", True),
            )
        except (ValueError, LookupError):
            raise TruffleError(
                f"{self.setup.program} did not describe its model (HTTP {response.status}). "
                "Install a current llama.cpp."
            ) from None
