"""Give a file new content, so that it holds the old or the new and never a part."""

import os
import secrets
import shutil
import stat
import sys
from contextlib import suppress
from io import FileIO


def replace_content(path: str, data: bytes) -> None:
    """Write `data` to `path`, keeping its mode, owner and links. A failure leaves the old."""
    path = os.path.realpath(path)
    try:
        status = os.stat(path)
    except FileNotFoundError:
        _swap_in(path, data, None)
        return
    if not stat.S_ISREG(status.st_mode):
        raise OSError("Not a regular file")
    if status.st_nlink > 1 or sys.platform == "win32":
        _overwrite(path, data)
    else:
        # A rename asks only the folder's permission, so ask the file's too.
        os.close(os.open(path, os.O_WRONLY))
        _swap_in(path, data, status)


def _swap_in(path: str, data: bytes, old: os.stat_result | None) -> None:
    draft = os.path.join(os.path.dirname(path), f".truffle-{secrets.token_hex(8)}.tmp")
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", 0, opener=lambda name, flags: os.open(name, flags, mode)) as file:
            _write_at(file, 0, data)
        if old:
            _inherit(path, draft, old)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _inherit(path: str, draft: str, old: os.stat_result) -> None:
    """Copy what the file system and our privileges allow: some mounts have no owners or modes."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):
        shutil.copystat(path, draft)  # With the extended attributes, and so the access lists.
        os.utime(draft)


def _overwrite(path: str, data: bytes) -> None:
    """A rename would part the file from its other hard links.

    On Windows it would drop the access list, and fail while anything reads or scans the file.
    """
    with open(path, "r+b", 0) as file:
        size = os.fstat(file.fileno()).st_size
        old_start = b""
        try:
            # Growing comes first, so that a full disk shows before any old byte is lost.
            _write_at(file, size, data[size:])
            with open(path, "rb") as reader:
                old_start = reader.read(min(size, len(data)))
            _write_at(file, 0, data[:size])
            file.truncate(len(data))
        except BaseException:
            _write_at(file, 0, old_start)
            file.truncate(size)
            raise


def _write_at(file: FileIO, position: int, data: bytes) -> None:
    file.seek(position)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
    os.fsync(file.fileno())
