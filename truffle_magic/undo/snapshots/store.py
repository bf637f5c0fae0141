"""The folder of snapshots, and each turn's record in it. See docs/reference/file-formats.md."""

import json
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any, NamedTuple

from truffle_magic.core.filesystem import lock_file

VERSION = 1
DAY = 24 * 60 * 60
MAX_AGE = 30 * DAY


class Version(NamedTuple):
    """A file, a folder or a link, as it was at one moment."""

    mode: int
    size: int
    mtime_ns: int
    inode: int
    content: str
    """For a file, the name of its copy, which a move does not change. For a link, its target."""

    @property
    def kind(self) -> int:
        return stat.S_IFMT(self.mode)


class Change(NamedTuple):
    path: str
    before: Version | None
    after: Version | None
    sure: bool = True
    """False if something other than the agent may have made it."""
    undone: bool = False


class Record:
    """One turn's changes, and the content that they need. Lines are only ever added."""

    def __init__(self, folder: str, project: str) -> None:
        self.folder, self.project = folder, project
        self._path = os.path.join(folder, "changes.jsonl")
        self._read: tuple[int, dict[str, Change]] = 0, {}

    def create(self) -> None:
        os.makedirs(os.path.join(self.folder, "content"), exist_ok=True)
        if not os.path.exists(self._path):
            self._append([{"truffle": "snapshot", "version": VERSION, "project": self.project}])

    def content(self, version: Version) -> str:
        return os.path.join(self.folder, "content", os.path.basename(version.content))

    def add(self, changes: Iterable[Change]) -> None:
        self._append(
            {
                "path": self._relative(change.path),
                "before": change.before and change.before._asdict(),
                "after": change.after and change.after._asdict(),
                "sure": change.sure,
            }
            for change in changes
        )

    def mark(self, paths: Iterable[str], *, undone: bool) -> None:
        self._append({"path": self._relative(path), "undone": undone} for path in paths)

    def read(self) -> dict[str, Change]:
        """By path, from before the turn to after it. Raises `ValueError` for a later format."""
        try:
            if (size := os.path.getsize(self._path)) != self._read[0]:
                self._read = size, self._parse()
        except OSError:
            return {}
        return self._read[1]

    def _parse(self) -> dict[str, Change]:
        changes: dict[str, Change] = {}
        with open(self._path, "rb") as file:
            header = json.loads(file.readline() or "{}")
            if header.get("version", VERSION) > VERSION:
                raise ValueError("a newer release of Truffle took this snapshot")
            if os.path.isdir(header.get("project", "")):  # Or it has been renamed since.
                self.project = header["project"]
            for line in file:
                with suppress(ValueError, KeyError, TypeError):  # Torn by a full disk.
                    self._apply(json.loads(line), changes)
        return {path: change for path, change in changes.items() if change.before != change.after}

    def _apply(self, line: dict[str, Any], changes: dict[str, Change]) -> None:
        path = os.path.join(self.project, line["path"])
        if "undone" in line:
            changes[path] = changes[path]._replace(undone=line["undone"])
            return
        before, after = (line[key] and Version(**line[key]) for key in ("before", "after"))
        earlier = changes.get(path)
        # Where someone else has changed it in between, the way back ends at their version.
        follows = earlier and not earlier.undone and earlier.after == before
        if earlier and follows and (earlier.sure or not line["sure"]):
            before = earlier.before
        changes[path] = Change(path, before, after, line["sure"])

    def _relative(self, path: str) -> str:
        return path.removeprefix(os.path.join(self.project, ""))

    def _append(self, lines: Iterable[dict[str, Any]]) -> None:
        if text := "".join(json.dumps(line) + "\n" for line in lines):
            with open(self._path, "a+b", 0) as file:
                if file.seek(max(0, file.tell() - 1)) and file.read(1) != b"\n":
                    text = "\n" + text
                if file.write(text.encode()) < len(text):
                    raise OSError("The disk is full")
            forget_size(self.folder)


def lock(folder: str, *, shared: bool = False, wait: bool = True) -> IO[bytes] | None:
    """Held until the file is closed. None if another process has it, and we are not to wait."""
    file = open(os.path.join(folder, "lock"), "a+b")  # noqa: SIM115
    if lock_file(file.fileno(), shared=shared, wait=wait):
        return file
    file.close()
    return None


def remove(folder: str, held: IO[bytes] | None) -> None:
    """`held` is its lock, which Windows cannot remove while it is open."""
    shutil.rmtree(folder, ignore_errors=True)
    if held:
        held.close()
    if sys.platform == "win32":
        with suppress(OSError):
            if os.listdir(folder) == ["lock"]:
                shutil.rmtree(folder)


def is_in_use(folder: str) -> bool:
    with suppress(OSError):
        if not (held := lock(folder, wait=False)):
            return True
        held.close()
    return False


def folders(store: str, kind: str) -> list[str]:
    """`kind` is ``turns`` or ``copies``. Turns come oldest first."""
    try:
        return sorted(entry.path for entry in os.scandir(os.path.join(store, kind)))
    except OSError:
        return []


def usage(store: str) -> int:
    return sum(map(_size, folders(store, "copies") + folders(store, "turns")))


def prune(store: str, max_bytes: int, *, min_age: float = DAY) -> int:
    """Removes the expired, then the oldest until the rest fits. Returns the size of what is left.

    Copies of files that have not changed go first, since they can be made again.
    """
    copies, total = folders(store, "copies"), usage(store)
    for folder in copies + folders(store, "turns"):
        with suppress(OSError):
            age = time.time() - os.path.getmtime(os.path.join(folder, "lock"))
            is_spare = total > max_bytes and (age >= min_age or folder in copies)
            if (is_spare or age > MAX_AGE) and (held := lock(folder, wait=False)):
                total -= _size(folder)
                remove(folder, held)
    return total


def forget_size(folder: str) -> None:
    with suppress(OSError):
        os.unlink(os.path.join(folder, "size"))


def _size(folder: str) -> int:
    """Noted in the folder while nothing uses it, since it may hold 100,000 files."""
    note, size = os.path.join(folder, "size"), 0
    with suppress(OSError, ValueError), open(note) as file:
        return int(file.read())
    with suppress(OSError):
        held = lock(folder, wait=False)
        try:
            size = sum(each.stat().st_size for each in os.scandir(os.path.join(folder, "content")))
        finally:
            if held:
                with held, open(note, "w") as file:
                    file.write(str(size))
    return size
