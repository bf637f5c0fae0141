"""What is in a folder, by each entry's status alone."""

import os
import stat
import sys
import zlib
from collections import deque
from collections.abc import Iterable

from truffle_magic.core.filesystem import is_junction, real_entry

Status = tuple[int, int, int, int, int]
"""Mode, size, mtime, ctime and inode. A plain tuple, since a scan makes one for each file."""
Tree = dict[str, Status]
MODE, SIZE, MTIME, CTIME, INODE = range(5)

REPOSITORY = ".git"
_CACHES = {
    *("__pycache__", "node_modules", ".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    *(".ipynb_checkpoints", ".virtual_documents", ".jupyter", ".jupyter_ystore.db", REPOSITORY),
}
_MARKS_OF_A_CACHE = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
_ON_WINDOWS = sys.platform == "win32"


class TooManyFiles(Exception):
    pass


class Scanner:
    def __init__(self, skipped: Iterable[str], max_files: int) -> None:
        self.skipped = set(skipped)
        """A folder is judged once. Otherwise its files would seem to come and go with its mark."""
        self._entered: set[str] = set()
        self.max_files = max_files
        self.targets: dict[Status, str] = {}
        """Of the symbolic links."""

    def walk(self, root: str) -> Tree:
        """All below `root`, from the top down, without environments and caches."""
        tree: Tree = {}
        self._entered.add(root)
        waiting = deque([root])
        while waiting:
            try:
                waiting += self._read(waiting.popleft(), tree)
            except OSError:
                continue  # It has gone, or we may not read it.
        return tree

    def status(self, path: str) -> Status | None:
        """None if it is missing, is a pipe, a socket or a device, or now has another real path."""
        try:
            status = self._status(path, os.lstat(path))
            return status if real_entry(path) == path else None
        except (OSError, ValueError):
            return None

    def _read(self, folder: str, tree: Tree) -> list[str]:
        # Through a descriptor, so that the system need not look up each file's whole path.
        handle: int | None = None
        if sys.platform != "win32":
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            entries = list(os.scandir(folder if handle is None else handle))
            if folder not in self._entered and any(e.name in _MARKS_OF_A_CACHE for e in entries):
                self.skipped.add(folder)
                del tree[folder]
                return []
            self._entered.add(folder)
            if len(tree) + len(entries) > self.max_files:
                raise TooManyFiles
            return self._add(entries, os.path.join(folder, ""), tree)
        finally:
            if handle is not None:
                os.close(handle)

    def _add(self, entries: list[os.DirEntry[str]], prefix: str, tree: Tree) -> list[str]:
        folders = []
        for entry in entries:
            path = prefix + entry.name
            try:
                # A listing on Windows lacks the inode, and is out of date for a file that is open.
                s = os.lstat(path) if _ON_WINDOWS else entry.stat(follow_symlinks=False)
                if entry.name in _CACHES:
                    self.skipped.add(path)
                elif stat.S_ISREG(mode := s.st_mode) and not _ON_WINDOWS:
                    tree[path] = mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino
                elif path not in self.skipped and (status := self._status(path, s)):
                    tree[path] = status
                    if stat.S_ISDIR(mode):
                        folders.append(path)
            except OSError:
                continue
        return folders

    def _status(self, path: str, s: os.stat_result) -> Status | None:
        if stat.S_ISDIR(s.st_mode):
            # Its times follow its entries, which speak for themselves.
            return None if is_junction(s) else (s.st_mode, 0, 0, 0, 0)
        status = status_of(s)
        if not s.st_ino:  # As on some cloud drives, where two files would share one copy's name.
            status = *status[:4], zlib.crc32(os.fsencode(path))
        if stat.S_ISLNK(s.st_mode):
            self.targets[status] = os.readlink(path)
        elif not stat.S_ISREG(s.st_mode):
            return None
        return status


def status_of(s: os.stat_result) -> Status:
    # On Windows, ctime is when the file was made.
    changed = max(s.st_ctime_ns, s.st_mtime_ns) if _ON_WINDOWS else s.st_ctime_ns
    return s.st_mode, s.st_size, s.st_mtime_ns, changed, s.st_ino


def content_id(status: Status) -> str:
    """Names one version of one file, without reading it."""
    return f"{status[INODE]:x}-{status[SIZE]:x}-{status[MTIME]:x}-{status[CTIME]:x}"


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))
