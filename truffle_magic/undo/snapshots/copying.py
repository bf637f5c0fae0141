"""Copies that are whole or absent, and that share their blocks where the file system can."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from truffle_magic.core.filesystem import libc, make_removable

_FICLONE = 0x40049409
_SPARE = 1.05  # A copy must not take the disk's last bytes from the user's own work.


@contextmanager
def drafted(path: str) -> Iterator[str]:
    """Yields a name beside `path`. What is made there takes its place if the block ends well."""
    draft = os.path.join(os.path.dirname(path), f".truffle-{os.urandom(8).hex()}.tmp")
    try:
        yield draft
        make_removable(path)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def copy(source: str, target: str, *, clone_only: bool = False) -> None:
    """With its owner, mode, times and attributes, as they were when the copy began."""
    before = os.stat(source)
    with drafted(target) as draft:
        if not _clone(source, draft):
            if clone_only:
                raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))
            check_room(before.st_size, os.path.dirname(target))
            shutil.copyfile(source, draft)
        if os.path.getsize(draft) > before.st_size:  # A log, which has grown meanwhile.
            os.truncate(draft, before.st_size)
        with suppress(OSError):  # Some mounts have no owners or modes.
            shutil.copystat(source, draft)
            if sys.platform != "win32":
                os.chown(draft, before.st_uid, before.st_gid)
        _unlock(draft)
        os.utime(draft, ns=(before.st_atime_ns, before.st_mtime_ns))


def _unlock(draft: str) -> None:
    """A copy of a read-only file on Windows, or of one locked in Finder, could never be deleted."""
    make_removable(draft)
    if sys.platform == "darwin":
        with suppress(OSError):
            os.chflags(draft, os.stat(draft).st_flags & ~(stat.UF_IMMUTABLE | stat.UF_APPEND))


def link_or_copy(source: str, target: str) -> None:
    try:
        with drafted(target) as draft:
            os.link(source, draft)
    except OSError:
        copy(source, target)


def check_room(size: int, folder: str) -> None:
    if size * _SPARE > shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _clone(source: str, target: str) -> bool:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), open(source, "rb", 0) as old, open(target, "wb", 0) as new:
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return True
    if sys.platform == "darwin":
        # int clonefile(const char *src, const char *dst, uint32_t flags). With no flags it follows
        # a link and keeps the owner, as a copy does. It fails across volumes, and outside APFS.
        return bool(libc().clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    return False
