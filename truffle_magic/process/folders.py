"""Where what outlives a kernel is stored, and the folder that it belongs to."""

import os
import struct
from contextlib import suppress

_AT_FDCWD, _STATX_BTIME, _BTIME_OFFSET = -100, 0x800, 80


def data_folder(name: str) -> str:
    from jupyter_core.paths import jupyter_data_dir  # Not above: a kept job's holder lacks it.

    return os.path.join(os.path.abspath(jupyter_data_dir()), "truffle", name)


def working_folder() -> str:
    """With its links resolved. Empty if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def folder_id(folder: str) -> str:
    """What a rename leaves as it is. Empty if the folder has gone."""
    try:
        status = os.stat(folder)
    except OSError:
        return ""
    # A new folder often gets the inode of a deleted one, but never its time of birth.
    born = getattr(status, "st_birthtime", None) or _birth_on_linux(folder)
    return f"{status.st_ino}-{born or status.st_dev}"


def _birth_on_linux(path: str) -> str:
    with suppress(ImportError, AttributeError, OSError, TypeError):
        import ctypes

        status = ctypes.create_string_buffer(256)
        failed = ctypes.CDLL(None).statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status)
        if not failed and struct.unpack_from("I", status)[0] & _STATX_BTIME:
            return "{}.{}".format(*struct.unpack_from("qI", status, _BTIME_OFFSET))
    return ""
