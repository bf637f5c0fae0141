"""A kept job's folder, as docs/reference/kept-jobs-format.md describes it."""

import json
import os
import re
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB
from truffle_magic.process.exit import Exit
from truffle_magic.process.keeper import messages
from truffle_magic.process.kept.files import Stamps
from truffle_magic.process.kept.link import LOCK, is_locked
from truffle_magic.process.spec import short_hash

VERSION = 2
RECORD, STATE, SEEN = "job.json", "state.json", "seen"
LOG, STDOUT, STDERR = "output.log", "stdout.log", "stderr.log"
STARTED, TAKEN = b"started\n", b"taken\n"
HEARTBEAT_SECONDS = 15
SILENCE_SECONDS = 120  # A network disk caches a file's times for up to a minute.
MAX_ENDED_JOBS = 100
MAX_ENDED_BYTES = 1024 * MB
DRAFT = "draft-"
_FOLDERS, _PRUNED = "folders", "pruned"
_DRAFT_SECONDS = 3600
_PRUNE_SECONDS = 60
_RUN = re.compile(r"(\w{16}-\w{16})\.(\d+)")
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
    work: str = ""
    needs: Stamps = field(default_factory=dict)
    makes: list[str] = field(default_factory=list)
    files: str | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    slot: int | None = None
    folder_id: str = ""
    notebook: str = ""
    by_agent: bool = False
    first_stage: str | None = None
    first_started: float | None = None
    started: float = field(default_factory=time.time)
    host: str = field(default_factory=socket.gethostname)
    boot: str = field(default_factory=this_boot)

    @property
    def first_run(self) -> float:
        """When a job of its name first started, which gives the order of a notebook's stages."""
        return self.first_started or self.started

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
    made: Stamps = field(default_factory=dict)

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


def listing(root: str) -> object:
    """The same object for as long as no run is added or removed."""
    return _latest_numbers(root)


def note_folder(root: str, folder_id: str, folder: str) -> None:
    """So that its jobs are found after it has been renamed."""
    if folder not in paths_of_folder(root, folder_id):
        with suppress(OSError):
            os.makedirs(os.path.join(root, _FOLDERS), 0o700, exist_ok=True)
            with open(os.path.join(root, _FOLDERS, folder_id), "ab") as file:
                file.write(os.fsencode(folder) + b"\0")


def paths_of_folder(root: str, folder_id: str) -> list[str]:
    """Each path that it had when a job started in it."""
    with suppress(OSError):
        return os.fsdecode(Path(root, _FOLDERS, folder_id).read_bytes()).split("\0")[:-1]
    return []


def write_ended(path: str, record: Record, state: State) -> None:
    """A run that never had a holder, and whose end the user knows."""
    with suppress(OSError):
        os.makedirs(root := os.path.dirname(path), 0o700, exist_ok=True)
        draft = tempfile.mkdtemp(prefix=DRAFT, dir=root)
        for name, data in {RECORD: encode(record), STATE: encode(state), SEEN: b""}.items():
            Path(draft, name).touch(0o600)
            Path(draft, name).write_bytes(data)
        os.rename(draft, path)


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
    try:
        if is_locked(path):
            return True
        silence = time.time() - os.path.getmtime(os.path.join(path, LOCK))
    except OSError:
        return False
    return not record.is_local and silence < SILENCE_SECONDS


def last_sign_of_life(path: str) -> float:
    times = [0.0]
    for name in (LOCK, LOG):
        with suppress(OSError):
            times.append(os.path.getmtime(os.path.join(path, name)))
    return max(times)


def prune_if_due(root: str) -> None:
    """Not at each start, or a sweep's time would grow with the square of its size."""
    mark = Path(root, _PRUNED)
    with suppress(OSError):
        if not mark.exists() or abs(time.time() - mark.stat().st_mtime) > _PRUNE_SECONDS:
            mark.touch(0o600)
            prune(root)


def prune(root: str) -> None:
    """Remove the oldest runs that no cell can want again. What cannot be read stays."""
    current, unfinished, spare = set(all_latest(root, None)), set(), []
    for entry in os.scandir(root):
        with suppress(OSError, TruffleError):
            path = entry.path
            if entry.name.startswith(DRAFT):
                if time.time() - entry.stat().st_mtime > _DRAFT_SECONDS:
                    shutil.rmtree(path)
                continue
            record, is_current = read_record(path), path in current
            if is_held(path, record) or (is_current and not Path(path, SEEN).exists()):
                unfinished.add(record.folder)
            elif not (is_current and (read_state(path).made or os.path.isdir(record.files or ""))):
                size = sum(file.stat().st_size for file in os.scandir(path))
                spare.append((last_sign_of_life(path), size, path, record.folder))
    # The earlier stages of an unfinished pipeline must not run again.
    ended = [
        (path in current, when, size, path)
        for when, size, path, folder in spare
        if not (path in current and folder in unfinished)
    ]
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


class _Listing(NamedTuple):
    version: tuple[int, ...]
    since: float
    """When that version was first met."""
    is_settled: bool
    numbers: dict[str, int]


_listings: dict[str, _Listing] = {}


def _latest_numbers(root: str) -> dict[str, int]:
    """Listed again only after a change, since each job of a sweep asks."""
    try:
        with suppress(PermissionError):  # Windows cannot open a folder.
            os.close(os.open(root, os.O_RDONLY))  # Which makes a network disk look again.
        status = os.stat(root)
        version = status.st_ino, status.st_nlink, status.st_mtime_ns
        now = since = time.monotonic()
        if (last := _listings.get(root)) and last.version == version:
            if last.is_settled:
                return last.numbers
            since = last.since
        names = os.listdir(root)
    except OSError:
        return {}
    numbers: dict[str, int] = {}
    for run in filter(None, map(_RUN.fullmatch, names)):
        numbers[run[1]] = max(numbers.get(run[1], 0), int(run[2]))
    # A second change within one tick of the disk's clock leaves the folder's time as it was.
    tick = 0.02 if status.st_mtime_ns % 10**9 else 2
    _listings[root] = _Listing(version, since, now - since > tick, numbers)
    return numbers


def _known(kind: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """A later release may add fields without a new version."""
    return {each.name: stored[each.name] for each in fields(kind) if each.name in stored}
