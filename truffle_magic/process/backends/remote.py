"""What the backends for other machines share: a supervisor here that follows the script there."""

import os
import pickle
import select
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NoReturn, Protocol, cast

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends import Backend, backend_for, local
from truffle_magic.process.exit import INTERRUPTED, Exit
from truffle_magic.process.keeper import transfer
from truffle_magic.process.keeper.relay import OUT, marked
from truffle_magic.process.keeper.supervisor import Supervisor, silence
from truffle_magic.process.programs import search_path
from truffle_magic.process.spec import CommandSpec, Launch

_COULD_NOT_START = 126


class RemoteBackend(Backend, Protocol):
    def run(self, spec: CommandSpec, supervisor: "RemoteSupervisor") -> Exit:
        """Start the script, hand its output to `supervisor`, and return once it has ended.

        This runs in the supervisor's process, which is ``python -I -S`` and is never killed by a
        stop. So it must bound its own waits, and wait only in ``supervisor.pause``. It keeps
        ``spec.timeout``. Once ``supervisor.stopping``, it stops the script gently, and by force at
        ``supervisor.deadline``. If it cannot confirm that, it notes the command that would finish
        the stop. A job with no cell waiting for it may go on trying, with a status that begins with
        `UNKNOWN`, until ``supervisor.hurried``. A `TruffleError` means that it could not start.
        """


def prepare(spec: CommandSpec) -> Launch:
    """How a remote backend's `prepare` ends."""
    checked = local.prepare(replace(spec, cwd=None))
    env = {**os.environ, "PATH": search_path()}
    # By this path, the stop of Python code knows the process for ours, and leaves it to its job.
    return Launch([os.path.dirname(__file__)], checked.cwd, env, pickle.dumps(spec))


def meeting_place() -> Path | None:
    """A private folder in which all of this user's supervisors on this machine take turns."""
    with suppress(OSError):
        path = Path(tempfile.gettempdir(), f"truffle-remote-{os.getuid()}")
        path.mkdir(0o700, exist_ok=True)
        if path.lstat().st_uid == os.getuid():
            return path
    return None


class RemoteSupervisor(Supervisor):
    """Use it from the main thread only."""

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self._sink = os.dup(OUT)
        os.set_blocking(self._sink, False)
        silence(0, 1, 2)

    @property
    def stopping(self) -> bool:
        return bool(self.cause)

    @property
    def _orders_so_far(self) -> object:
        return self.deadline, self.alone, self.hurried

    def pause(self, seconds: float, *readers: int) -> list[int]:
        """Wait for those of `readers` that have data. An order or a child's end cuts it short."""
        until, before = time.monotonic() + seconds, self._orders_so_far
        while True:
            ready = self.poll(until - time.monotonic(), dict.fromkeys(readers, select.POLLIN))
            if ready or before != self._orders_so_far or time.monotonic() >= until:
                return [reader for reader in readers if reader in ready]

    def write(self, data: bytes, stream: int | None = OUT) -> None:
        """The script's output. `stream` is None for what a relay has marked already."""
        rest = memoryview(marked(data, stream) if data and stream and self.apart else data)
        while rest:
            try:
                rest = rest[os.write(self._sink, rest) :]
            except BlockingIOError:
                self.poll(1, {self._sink: select.POLLOUT})

    def receive(self, folder: str, piece: "transfer.Piece") -> None:
        """What a job sends back may be the only copy, so a full disk is waited out."""
        while True:
            try:
                return transfer.receive(os.path.join(folder, transfer.OUT), *piece)
            except OSError as error:
                if self.hurried or time.monotonic() > self.deadline:
                    return None
                self.status(f"waiting to store its result in {folder}: {error.strerror}")
                self.pause(1)

    def status(self, text: str) -> None:
        """How it stands, in place of "running", as in "queued: Resources" or "running on box"."""
        self.tell("status", text)

    def note(self, line: str) -> None:
        if self.orphan:
            self.write(f"[{line}]\n".encode(errors="replace"))
        super().note(line)

    def if_lost(self, line: str) -> None:
        """The note to show if this process is killed: what may live on, and how to end it."""
        self.tell("if_lost", line)

    def finish(self, ending: Exit, *, lingering: bool = False) -> None:
        """A backend calls this only to stay with processes that the script has left running."""
        if self.sources or self.orphan:
            cause = "timeout" if ending.timed_out else "stopped"
            self.conclude(ending.status, cause)
            self.tell("exit", ending.status, "lingering" if lingering else "ended", asdict(ending))


def main() -> NoReturn:
    spec: CommandSpec = pickle.load(sys.stdin.buffer)
    supervisor = RemoteSupervisor(sys.argv[1:])
    supervisor.pause(0)
    try:
        backend = cast(RemoteBackend, backend_for(spec.on))
        ending = INTERRUPTED if supervisor.stopping else backend.run(spec, supervisor)
    except TruffleError as error:
        ending = Exit(_COULD_NOT_START, problem=str(error))
    except Exception as error:
        supervisor.note(f"The process that followed the command failed: {error!r}.")
        raise
    supervisor.finish(ending)
    os._exit(0)
