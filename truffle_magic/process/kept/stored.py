"""A kept job's folder, as docs/reference/kept-jobs-format.md describes it."""

import json
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB
from truffle_magic.process.exit import Exit
from truffle_magic.process.keeper import messages
from truffle_magic.process.spec import short_hash

VERSION = 1
RECORD, STATE, LOCK, SOCKET, SEEN = "job.json", "state.json", "lock", "socket", "seen"
LOG, STDOUT, STDERR = "output.log", "stdout.log", "stderr.log"
STARTED, TAKEN = b"started\n", b"taken\n"
HEARTBEAT_SECONDS = 15
SILENCE_SECONDS = 120  # A network disk caches a file's times for up to a minute.
MAX_ENDED_JOBS = 100
MAX_ENDED_BYTES = 1024 * MB
DRAFT = "draft-"
_DRAFT_SECONDS = 3600
_RUN = re.compile(r"(\w{16}-\w{16})\.(\d+)")
_MAX_SOCKET_PATH = 100
_Stored = TypeVar("_Stored", "Record", "State")


@cache
def this_boot() -> str:
    """Shared by exactly those processes that see each other's locks on any disk."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


@dataclass(frozen=True, kw_only=True)
class Record:
    """What was started. It never changes."""

    version: int = VERSION
    id: str
    name: str
    folder: str
    script: str
    digest: str
    log: str | None
    stdin: bool
    apart: bool
    grace: float
    head: int
    tail: int
    on: str | None = None
    started: float = field(default_factory=time.time)
    host: str = field(default_factory=socket.gethostname)
    boot: str = field(default_factory=this_boot)

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname() or bool(self.boot and self.boot == this_boot())


@dataclass(frozen=True, kw_only=True)
class State:
    """How it stands. Only its holder changes it."""

    pid: int = 0
    status: str = ""
    stopping: bool = False
    waiting_for: list[str] = field(default_factory=list)
    deadline: float | None = None
    notes: list[str] = field(default_factory=list)
    exit: dict[str, Any] | None = None
    ended: float | None = None
    size: int | None = None
    lingering: bool = False

    @property
    def ending(self) -> Exit | None:
        return Exit(**_known(Exit, self.exit)) if self.exit else None


def path_of(root: str, folder: str, name: str, number: int) -> str:
    return os.path.join(root, f"{short_hash(folder)}-{short_hash(name)}.{number}")


def latest(root: str, folder: str, name: str) -> tuple[int, str]:
    """The number and path of a name's latest run. The number is 0 if there is none."""
    number = _latest_numbers(root).get(f"{short_hash(folder)}-{short_hash(name)}", 0)
    return number, path_of(root, folder, name, number)


def all_latest(root: str, folder: str | None) -> list[str]:
    start = "" if folder is None else short_hash(folder)
    numbers = _latest_numbers(root).items()
    return [os.path.join(root, f"{key}.{n}") for key, n in numbers if key.startswith(start)]


def read_record(path: str) -> Record:
    """Raises FileNotFoundError only if the whole job has gone."""
    try:
        stored = json.loads(Path(path, RECORD).read_bytes())
        if stored["version"] > VERSION:
            raise TruffleError(
                f"The kept job in {path} was started by a newer truffle_magic. Upgrade to reach it."
            )
        return parse(Record, stored)
    except (OSError, ValueError, KeyError, TypeError):
        os.stat(path)
        raise TruffleError(
            f"The kept job in {path} cannot be read. If it is not running, delete that folder."
        ) from None


def read_state(path: str) -> State:
    with suppress(OSError, ValueError, TypeError):
        return parse(State, json.loads(Path(path, STATE).read_bytes()))
    return State()


def parse(kind: type[_Stored], stored: dict[str, Any]) -> _Stored:
    return kind(**_known(kind, stored))


def encode(stored: Record | State) -> bytes:
    return messages.encode(asdict(stored))


def is_held(path: str, record: Record) -> bool:
    """Whether its holder lives. Not every shared disk shows one host's locks to another."""
    import fcntl  # Not above: on Windows, there is just never a job to look at.

    try:
        with open(os.path.join(path, LOCK), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            silence = time.time() - os.fstat(lock.fileno()).st_mtime
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return not record.is_local and silence < SILENCE_SECONDS


def last_sign_of_life(path: str) -> float:
    times = [0.0]
    for name in (LOCK, LOG):
        with suppress(OSError):
            times.append(os.path.getmtime(os.path.join(path, name)))
    return max(times)


@contextmanager
def socket_address(path: str) -> Iterator[str]:
    """An address holds about 100 bytes, so a long path is reached by a short cut."""
    if len(os.fsencode(address := os.path.join(path, SOCKET))) <= _MAX_SOCKET_PATH:
        yield address
    elif os.path.isdir("/proc/self/fd"):
        folder = os.open(path, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{SOCKET}"
        finally:
            os.close(folder)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as near:
            os.symlink(path, os.path.join(near, "job"))
            yield os.path.join(near, "job", SOCKET)


def prune(root: str) -> None:
    """Remove the oldest ended jobs, those that were seen first. What cannot be read stays."""
    ended = []
    for entry in os.scandir(root):
        with suppress(OSError, TruffleError):
            if entry.name.startswith(DRAFT):
                if time.time() - entry.stat().st_mtime > _DRAFT_SECONDS:
                    shutil.rmtree(entry.path)
            elif not is_held(entry.path, read_record(entry.path)):
                unseen = not os.path.exists(os.path.join(entry.path, SEEN))
                size = sum(file.stat().st_size for file in os.scandir(entry.path))
                ended.append((unseen, last_sign_of_life(entry.path), size, entry.path))
    total = 0
    for count, (_, _, size, path) in enumerate(sorted(ended, reverse=True), 1):
        total += size
        if count > MAX_ENDED_JOBS or (count > 1 and total > MAX_ENDED_BYTES):
            remove(path)


def remove(path: str) -> None:
    """In one step, as far as any reader can tell."""
    with suppress(OSError):
        doomed = os.path.join(os.path.dirname(path), DRAFT + os.urandom(8).hex())
        os.rename(path, doomed)
        shutil.rmtree(doomed)


def _latest_numbers(root: str) -> dict[str, int]:
    numbers: dict[str, int] = {}
    with suppress(OSError):
        for run in filter(None, map(_RUN.fullmatch, os.listdir(root))):
            numbers[run[1]] = max(numbers.get(run[1], 0), int(run[2]))
    return numbers


def _known(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """A later release may add fields without a new version."""
    return {each.name: stored[each.name] for each in fields(kind) if each.name in stored}
