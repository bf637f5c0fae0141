"""What macOS tells of a process and psutil does not. The layouts are those of XNU's headers."""

import ctypes
import functools
import struct

from .tree import Signals

_KERN_PROC_PID = 1, 14, 1
_KINFO_PROC_BYTES = 648
_EXTERN_PROC = struct.Struct("=32xi4xi188xII")  # p_flag, p_pid, p_sigignore and p_sigcatch
_P_EXEC = 0x4000
_PROC_PIDLISTFDS, _PROX_FDTYPE_PIPE = 1, 6
_PROC_FDINFO = struct.Struct("=iI")
_MOST_DESCRIPTORS = 64


def signals_of(pid: int) -> Signals | None:
    name = (ctypes.c_int * 4)(*_KERN_PROC_PID, pid)
    info, size = ctypes.create_string_buffer(_KINFO_PROC_BYTES), ctypes.c_size_t(_KINFO_PROC_BYTES)
    failed = _libc().sysctl(name, len(name), info, ctypes.byref(size), None, ctypes.c_size_t(0))
    flags, told_pid, ignored, caught = _EXTERN_PROC.unpack_from(info)
    if failed or told_pid != pid:
        return None
    return Signals(ignored, caught, forked=not flags & _P_EXEC)


def pipes_of(pid: int) -> list[int] | None:
    """Among its lowest descriptors."""
    info = ctypes.create_string_buffer(_MOST_DESCRIPTORS * _PROC_FDINFO.size)
    size = _libc().proc_pidinfo(pid, _PROC_PIDLISTFDS, ctypes.c_uint64(0), info, len(info))
    if size <= 0:
        return None
    entries = _PROC_FDINFO.iter_unpack(info.raw[:size])
    return [descriptor for descriptor, kind in entries if kind == _PROX_FDTYPE_PIPE]


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
