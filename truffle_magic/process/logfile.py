"""The file that a command's output goes to: the user's own, or a capped private one."""

import atexit
import itertools
import os
import tempfile
import threading
from contextlib import suppress

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB

MAX_FINISHED_FILES = 200
MAX_FINISHED_BYTES = 256 * MB
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND | getattr(os, "O_BINARY", 0)


class _PrivateFolder:
    """One per kernel: made on first use, bounded in size, and emptied at exit."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._path = ""
        self._numbers = itertools.count(1)
        self._finished: dict[str, int] = {}
        self.bequeathed: set[str] = set()
        """The logs of running jobs, which their keepers finish if this process ends first."""

    def new_path(self, name: str | None) -> str:
        """Only a job has a `name`, which is never that of another log."""
        with self._lock:
            if not os.path.isdir(self._path):  # Temp folders get cleaned under long-lived kernels.
                self._path = tempfile.mkdtemp(prefix="truffle-")
                atexit.register(self._remove, self._path, os.getpid())
            # Digits, which a replay knows to ignore. No job's number starts with a zero.
            path = os.path.join(self._path, f"{name or f'0{next(self._numbers)}'}.log")
            if os.path.exists(path):  # The extension was reloaded, and counts its jobs anew.
                path = os.path.join(self._path, f"{name}-{next(self._numbers)}.log")
            if name:
                self.bequeathed.add(path)
            return path

    def retire(self, path: str, size: int) -> None:
        with self._lock:
            self.bequeathed.discard(path)
            files = self._finished
            files[path] = size
            while len(files) > 1 and (
                len(files) > MAX_FINISHED_FILES or sum(files.values()) > MAX_FINISHED_BYTES
            ):
                self.discard(next(iter(files)))

    def discard(self, path: str) -> None:
        with self._lock, suppress(OSError):
            self._finished.pop(path, None)
            os.remove(path)

    def _remove(self, folder: str, owner: int) -> None:
        if os.getpid() == owner:  # A forked worker inherits exit handlers.
            with suppress(OSError):
                for path in {entry.path for entry in os.scandir(folder)} - self.bequeathed:
                    self.discard(path)
                os.rmdir(folder)


_folder = _PrivateFolder()


class LogFile:
    """After it is opened, a failure is a note and never an exception."""

    def __init__(self, path: str | None, *, name: str | None = None, capped: bool = False) -> None:
        self.private = path is None
        self.capped = capped or self.private
        self.path: str | None = None
        self.notes: tuple[str, ...] = ()
        self.size = 0
        self._descriptor: int | None = None
        try:
            if path is None:
                path = _folder.new_path(name)
                self._descriptor = os.open(path, _CREATE | os.O_EXCL, 0o600)
            else:
                path = os.path.abspath(os.path.expanduser(path))
                # Non-blocking, or a named pipe could hang the kernel.
                flags = _CREATE | getattr(os, "O_NONBLOCK", 0)
                self._descriptor = os.open(path, flags, 0o600 if capped else 0o666)
            self.path = path
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            if not self.private:
                raise TruffleError(
                    f"Cannot write the log {path}: {cause}. Name a file in a writable folder."
                ) from None
            self.notes = (
                f"No log file could be made ({cause}), so only the end of the output is kept. "
                "Set TMPDIR to a writable folder.",
            )

    def write(self, data: bytes) -> None:
        try:
            while data and self._descriptor is not None:
                written = os.write(self._descriptor, data)
                self.size += written
                data = data[written:]
        except OSError as error:
            self._fail(error)
            self._close()

    def truncate(self, size: int) -> None:
        try:
            if self._descriptor is not None:
                os.ftruncate(self._descriptor, size)
                self.size = size
        except OSError as error:
            self._fail(error)
            self._close()

    def readable(self, size: int) -> int:
        """How many of the first `size` bytes `head` would give."""
        return min(size, self.size) if self.path and os.path.isfile(self.path) else 0

    def head(self, size: int) -> bytes:
        """Up to `size` bytes from the start, or none if the file is gone or is a device."""
        if self.path and os.path.isfile(self.path):
            with suppress(OSError), open(self.path, "rb") as file:
                return file.read(min(size, self.size))
        return b""

    def finish(self) -> None:
        self._close()
        if self.private and self.path:
            _folder.retire(self.path, self.size)

    def discard(self) -> None:
        if self.private and self.path:
            _folder.discard(self.path)
            self.path = None

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        try:
            if descriptor is not None:
                os.close(descriptor)
        except OSError as error:  # A network disk may report only now that it is full.
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        self.notes = (
            f"The log {self.path} is incomplete: {error.strerror}. The command was not affected. "
            "Free some space, or log elsewhere.",
        )
