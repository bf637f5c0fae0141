"""Paths as a model gives them and as it is shown them, and what goes wrong with them."""

import errno
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import PurePath
from unicodedata import normalize

from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.filesystem import from_bash, is_held
from truffle_magic.core.offload import off_loop

_WAYS_OUT = {
    errno.ENOENT: "Check the path with ls or find.",
    errno.ENOTDIR: "A part of the path is a file. Check it with ls.",
    errno.EACCES: "Use another path, or ask the user to change the permissions.",
    errno.ENOSPC: "Free some space and try again.",
    errno.EDQUOT: "Free some space and try again.",
}

composed = partial(normalize, "NFC")


def locate(path: str) -> str:
    """The absolute form of `path`, with ``~`` expanded and each name spelled as it is stored."""
    try:
        if b"\0" in os.fsencode(path):
            raise ValueError(path)
    except ValueError:
        raise TruffleError(f"{quoted(path)} is not a valid path. Check it with ls.") from None
    path = from_bash(os.path.expanduser(path))
    path = path if os.path.isabs(path) else os.path.join(_current_folder(), path)
    return path if path.isascii() or os.path.lexists(path) else _as_stored(path)


def _as_stored(path: str) -> str:
    """A Mac stores é as e and an accent. Elsewhere that is another name, which looks the same."""
    found, *names = PurePath(path).parts
    for name in names:
        if not name.isascii() and not os.path.lexists(os.path.join(found, name)):
            with suppress(OSError):
                name = {composed(each): each for each in os.listdir(found)}.get(
                    composed(name), name
                )
        found = os.path.join(found, name)
    return found


def _current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        import psutil  # Slow to import, and needed only here.

        move = advice(cell="%cd", script="os.chdir")
        raise TruffleError(
            f"The current folder {psutil.Process().cwd()} no longer exists. "
            f"Move to another with {move}, or give an absolute path."
        ) from None


def from_here(path: str) -> str | None:
    """The absolute `path` relative to the current folder, or None if it lies outside."""
    try:
        relative = os.path.relpath(path)
    except (OSError, ValueError):  # The current folder is gone, or on another drive.
        return None
    return None if relative.split(os.sep)[0] == os.pardir else relative


def quoted(path: str) -> str:
    """`path` on one line: as a JSON string if it holds anything that does not print."""
    return path if path.isprintable() and path else json.dumps(path)


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turn a refusal by the operating system into one line."""
    try:
        yield
    except OSError as error:
        if _is_in_use(path, error, to_change=action == "change"):
            raise TruffleError(
                f"Cannot {action} {quoted(path)}: a program has it open. Ask the user to close it."
            ) from error
        way_out = _WAYS_OUT.get(error.errno or 0, "Try another path.")
        cause = error.strerror or error
        raise TruffleError(f"Cannot {action} {quoted(path)}: {cause}. {way_out}") from error


def _is_in_use(path: str, error: OSError, *, to_change: bool) -> bool:
    """Python reports that as it does a lack of permission."""
    return error.errno == errno.EACCES and is_held(locate(path), read=True, write=to_change)


def regular_file(location: str, path: str) -> os.stat_result:
    """The status of a file that is safe to open. Opening a pipe could block for ever."""
    status = os.stat(location)
    if stat.S_ISDIR(status.st_mode):
        raise TruffleError(f"{quoted(path)} is a folder. List it with ls, and name a file in it.")
    if not stat.S_ISREG(status.st_mode):
        raise TruffleError(
            f"{quoted(path)} is a pipe, a socket or a device, not a regular file. Use bash for it."
        )
    return status


def meant(path: str) -> str:
    """`path` without its ``@``, if only that names a file. Small models copy a user's @name."""
    is_mention = path.startswith("@") and not os.path.lexists(locate(path))
    return path[1:] if is_mention and os.path.isfile(locate(path[1:])) else path


async def meant_off_loop(path: str, signal: AbortSignal) -> str:
    if not path.startswith("@"):
        return path
    with cancel_on_abort(signal):
        return await off_loop(lambda: meant(path))
