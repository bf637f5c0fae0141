"""Makes sure that the present content of files can still be had after they change."""

import marshal
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from truffle_magic.undo.snapshots.copying import copy
from truffle_magic.undo.snapshots.scan import SIZE, Status, Tree, content_id

SMALL = 1 << 20
"""Files up to this size are copied outright, since a lease makes ``truncate`` fail once."""
_SMALL_FILES, _SMALL_BYTES = 1_000, 16 << 20
_DATA_SET = 500  # A folder with more files than this holds data, which is seldom rewritten.
_HOLDER = "truffle_magic.undo.snapshots.holder"
_OWN_DESCRIPTORS = 100


class Backup:
    def __init__(self, copies: str, max_copied: int, python: list[str]) -> None:
        """`python` is a command line whose next argument is a module, to have its `main` run."""
        self._copies, self._python = copies, python
        self._bytes_left = max_copied
        self._small_files, self._small_bytes = _SMALL_FILES, _SMALL_BYTES
        self._copied = set(os.listdir(copies))
        self._holders: list[subprocess.Popen[bytes]] = []
        self._room = 0
        """How many more files the latest holder can have open."""

    def path_of(self, status: Status) -> str:
        return os.path.join(self._copies, content_id(status))

    def hold(self, files: Tree) -> tuple[Tree, list[int]]:
        """Returns the files that neither a copy nor a lease covers, and the sizes of the leased."""
        rest = self._copy_small(files)
        refused = self._lease(rest)
        leased = [status[SIZE] for path, status in rest.items() if path not in refused]
        return self._copy_all({path: rest[path] for path in refused}), leased

    def save(self, versions: Iterable[Status]) -> None:
        """Returns once each that was held has a copy, if there is room for one."""
        wanted = [status for status in versions if content_id(status) not in self._copied]
        for holder in self._holders if wanted else ():
            _send(holder, "save", wanted)
            _receive(holder)

    def release(self) -> None:
        for holder in self._holders:
            assert holder.stdin
            with suppress(OSError):
                holder.stdin.close()
        for holder in self._holders:
            holder.wait()

    def discard_all_but(self, current: Iterable[Status]) -> None:
        if names := set(os.listdir(self._copies)):
            sizes = {int(name.split("-")[1], 16) for name in names if name.count("-") == 3}
            names -= {content_id(status) for status in current if status[SIZE] in sizes}
        for name in names:
            with suppress(OSError):
                os.unlink(os.path.join(self._copies, name))

    def _copy_small(self, files: Tree) -> Tree:
        rest = dict(files)
        folders = [path.rpartition(os.sep)[0] for path in files]
        counts = Counter(folders)
        for (path, status), folder in zip(files.items(), folders, strict=True):
            if not self._small_files:
                break
            if counts[folder] <= _DATA_SET and status[SIZE] <= min(SMALL, self._small_bytes):
                self._small_files -= 1
                self._small_bytes -= status[SIZE]
                if self._copy(path, status):
                    del rest[path]
        return rest

    def _copy_all(self, files: Tree) -> Tree:
        rest = {
            path: status
            for path, status in files.items()
            if not self._copy(path, status, clone_only=True) and _is_at_risk(path)
        }
        if (size := sum(status[SIZE] for status in rest.values())) > self._bytes_left:
            return rest
        self._bytes_left -= size
        return {path: status for path, status in rest.items() if not self._copy(path, status)}

    def _copy(self, path: str, status: Status, *, clone_only: bool = False) -> bool:
        if (name := content_id(status)) not in self._copied:
            try:
                copy(path, self.path_of(status), clone_only=clone_only)
            except OSError:
                return not os.path.lexists(path)
            self._copied.add(name)
        return True

    def _lease(self, files: Tree) -> dict[str, None]:
        """Returns the paths that got none. One process can open only so many files."""
        if sys.platform != "linux":
            return dict.fromkeys(files)
        waiting, left, asked = iter(files.items()), len(files), []
        while left:
            if not self._room:
                self._start_holder()
            batch = list(islice(waiting, self._room))
            self._room, left = self._room - len(batch), left - len(batch)
            asked.append((self._holders[-1], batch))
        for holder, batch in asked:
            _send(holder, "hold", batch)
        return dict.fromkeys(path for holder, _ in asked for path in _receive(holder))

    def _start_holder(self) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        command = [*self._python, _HOLDER, self._copies]
        self._holders.append(subprocess.Popen(command, stdin=-1, stdout=-1))
        self._room = max(1, most - _OWN_DESCRIPTORS)


def _is_at_risk(path: str) -> bool:
    """Whether we could change or remove it. One that we cannot read, nobody could save."""
    if os.path.basename(path).startswith("~$"):  # Office's sign that a document is open.
        return False
    may_change = os.access(path, os.W_OK) or os.access(os.path.dirname(path), os.W_OK)
    return may_change and os.access(path, os.R_OK)


def _send(holder: subprocess.Popen[bytes], order: str, argument: object) -> None:
    assert holder.stdin
    # As one string, since marshal reads from a file value by value.
    marshal.dump(marshal.dumps((order, argument)), holder.stdin)  # type: ignore[arg-type]
    holder.stdin.flush()


def _receive(holder: subprocess.Popen[bytes]) -> list[str]:
    assert holder.stdout
    return list(marshal.load(holder.stdout))
