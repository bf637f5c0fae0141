"""What differs between the file systems of Linux, macOS and Windows: names, locks and open files.

The processes that keep snapshots use it too, so it imports only the standard library.
"""

import errno
import functools
import os
import re
import stat
import sys
import unicodedata
from contextlib import suppress
from typing import Any

_MAX_PATH_ON_A_MAC = 1024
_READ, _WRITE, _DELETE = 0x8000_0000, 0x4000_0000, 0x1_0000
_SHARE_ALL, _OPEN_EXISTING = 7, 3
_FAIL_IMMEDIATELY, _EXCLUSIVE_LOCK = 1, 2
_SHARING_VIOLATION, _LOCK_VIOLATION = 32, 33
_PAST_ANY_END = 1 << 30  # In units of 4 GB. On Windows, a lock keeps readers from its bytes.


def real_path(path: str) -> str:
    """With its links resolved and each name spelled as it is stored, so one file has one path."""
    path = os.path.realpath(path)
    if sys.platform == "win32":
        return re.sub(r"^\\\\\?\\(?=\w:)", "", path)
    if sys.platform == "darwin":
        return _as_stored(path)
    return path


def real_entry(path: str) -> str:
    """As `real_path`, but if its last name is a link, the link itself is meant."""
    try:
        os.readlink(path)  # Unlike `islink`, it knows Windows' junctions.
    except (OSError, ValueError):
        return real_path(path)
    folder, name = os.path.split(path)
    return os.path.join(real_path(folder), name)


def real_working_folder() -> str:
    """Windows keeps it as it was typed. Empty if it has been deleted."""
    try:
        return real_path(os.getcwd())
    except OSError:
        return ""


def folded(path: str) -> str:
    """The same for all spellings that this system usually takes for one name."""
    if sys.platform == "darwin":
        return unicodedata.normalize("NFC", path).casefold()
    return os.path.normcase(path)


def from_bash(path: str) -> str:
    """Git's bash calls ``C:/data`` ``/c/data``, and a model repeats what it was shown."""
    if sys.platform == "win32":
        return re.sub(r"^/([A-Za-z])(?:/|$)", r"\1:/", path)
    return path


def is_junction(status: os.stat_result) -> bool:
    """Windows' older kind of link to a folder, which passes for the folder itself."""
    if sys.platform == "win32":
        return status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def lock_file(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
    """Until the file is closed. False if another has the lock, and we are not to wait.

    Some network shares have no locks, and there everyone gets it.
    """
    if sys.platform == "win32":
        return lock_byte(descriptor, 0, shared=shared, wait=wait)
    import fcntl

    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno != errno.EAGAIN
    return True


def is_held(path: str, *, read: bool = False, write: bool = False, remove: bool = False) -> bool:
    """Whether a program has the file open in a way that forbids us that. Only Windows has such."""
    if sys.platform == "win32":
        import ctypes

        access = (_READ if read else 0) | (_WRITE if write else 0) | (_DELETE if remove else 0)
        handle = _kernel32().CreateFileW(path, access, _SHARE_ALL, None, _OPEN_EXISTING, 0, None)
        if handle == ctypes.c_void_p(-1).value:
            return ctypes.get_last_error() == _SHARING_VIOLATION
        _kernel32().CloseHandle(ctypes.c_void_p(handle))
    return False


def make_removable(path: str) -> None:
    """Windows will neither remove nor replace a file that is read-only."""
    if sys.platform == "win32":
        with suppress(OSError):
            if stat.S_ISREG(mode := os.lstat(path).st_mode) and not mode & stat.S_IWRITE:
                os.chmod(path, mode | stat.S_IWRITE)


@functools.cache
def libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def _as_stored(path: str) -> str:
    """Apple's ``realpath`` mends case and accents, which Python's own does not."""
    import ctypes

    folder, name = os.path.split(path)
    if not name or "\0" in path:
        return path
    stored, resolve = ctypes.create_string_buffer(4 * _MAX_PATH_ON_A_MAC), libc().realpath
    resolve.restype = ctypes.c_void_p
    if resolve(os.fsencode(path), stored):
        return os.fsdecode(stored.value)
    return os.path.join(_as_stored(folder), name)


if sys.platform == "win32":

    def lock_byte(descriptor: int, number: int, *, shared: bool = False, wait: bool = True) -> bool:
        """As `lock_file`. One file has a lock for each `number` of 32 bits."""
        import ctypes
        import msvcrt
        import struct

        flags = (0 if shared else _EXCLUSIVE_LOCK) | (0 if wait else _FAIL_IMMEDIATELY)
        where = ctypes.create_string_buffer(struct.pack("PPIIP", 0, 0, number, _PAST_ANY_END, 0))
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
        is_locked = _kernel32().LockFileEx(handle, flags, 0, 1, 0, where)
        return bool(is_locked) or ctypes.get_last_error() != _LOCK_VIOLATION

    @functools.cache
    def _kernel32() -> Any:
        import ctypes

        library = ctypes.WinDLL("kernel32", use_last_error=True)
        library.CreateFileW.restype = ctypes.c_void_p
        return library
