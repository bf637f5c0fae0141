"""Where a command's output goes: the user's own file, or a capped private one."""

import atexit
import itertools
import os
import tempfile
import threading
from contextlib import suppress

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB, Limits
from truffle_magic.process.keeper.log import Log

MAX_FINISHED_FILES = 200
MAX_FINISHED_BYTES = 256 * MB


class _PrivateFolder:
    """One per kernel: made on first use, bounded in size, and emptied at exit."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._path = ""
        self._numbers = itertools.count(1)
        self._finished: dict[str, int] = {}
        self.in_use: set[str] = set()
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
                self.in_use.add(path)
            return path

    def retire(self, path: str, size: int) -> None:
        with self._lock:
            self.in_use.discard(path)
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
                for path in {entry.path for entry in os.scandir(folder)} - self.in_use:
                    self.discard(path)
                os.rmdir(folder)


_folder = _PrivateFolder()


class PrivateLog(Log):
    def __init__(self, limits: Limits, name: str | None = None) -> None:
        super().__init__(limits.max_log_bytes, limits.max_log_tail_bytes)
        try:
            self.create(_folder.new_path(name), os.O_EXCL)
        except OSError as error:
            self.problem = (
                f"No log file could be made ({error.strerror or error}), so only the end of the "
                "output is kept. Set TMPDIR to a writable folder."
            )

    def finish(self, footer: str = "") -> None:
        super().finish(footer)
        if self.path:
            _folder.retire(self.path, self.file_size)

    def discard(self) -> None:
        if self.path:
            _folder.discard(self.path)
            self.path = None


def users_log(path: str, limits: Limits) -> Log:
    """It has no cap."""
    log = Log(limits.max_log_bytes, limits.max_log_tail_bytes, capped=False)
    try:
        log.create(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise TruffleError(
            f"Cannot write the log {path}: {cause}. Name a file in a writable folder."
        ) from None
    return log
