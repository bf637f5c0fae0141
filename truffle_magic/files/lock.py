"""One change in a folder at a time, across threads and processes, with no file left in it."""

import os
import sys
import tempfile
import threading
import zlib
from contextlib import AsyncExitStack, suppress

import anyio

from truffle_magic.core import filesystem
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.offload import off_loop
from truffle_magic.files.paths import quoted

_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.005
# Some mounts cannot lock a folder, and there only this keeps order.
_in_this_process: dict[str, threading.Lock] = {}


class _Descriptor(int):
    """Closes itself, since a stop may abandon the thread that opens it."""

    def __del__(self) -> None:
        os.close(self)


async def lock_folder(folder: str, held: AsyncExitStack) -> None:
    """Lock `folder` until `held` closes. A file's own lock would go when the file is replaced."""
    with anyio.move_on_after(_PATIENCE_SECONDS):
        lock = _in_this_process.setdefault(folder, threading.Lock())
        while not lock.acquire(blocking=False):
            await anyio.sleep(_POLL_SECONDS)
        held.callback(lock.release)
        with suppress(OSError):  # The folder may be yet to make.
            await _lock_out_other_processes(folder, held)
        return
    raise TruffleError(
        f"Another change has kept {quoted(folder)} locked for {_PATIENCE_SECONDS} s, "
        "so nothing was written. Try again."
    )


async def _lock_out_other_processes(folder: str, held: AsyncExitStack) -> None:
    if sys.platform == "win32":  # It cannot lock a folder, so each has a byte of one file.
        path = os.path.join(tempfile.gettempdir(), "truffle-folders.lock")
        file = held.enter_context(open(path, "ab"))  # noqa: SIM115
        number = zlib.crc32(os.fsencode(os.path.normcase(folder)))
        while not filesystem.lock_byte(file.fileno(), number, wait=False):
            await anyio.sleep(_POLL_SECONDS)
    else:
        import fcntl

        descriptor = await off_loop(lambda: _Descriptor(os.open(folder, os.O_DIRECTORY)))
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await anyio.sleep(_POLL_SECONDS)
        # Closing would not release it, if a child was forked in the meantime.
        held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
