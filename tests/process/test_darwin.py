"""Our offsets, against XNU's `struct extern_proc` as a C compiler would lay it out."""

import ctypes
from ctypes import c_char, c_int, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

from truffle_magic.process.keeper import darwin


class ExternProc(ctypes.Structure):
    """bsd/sys/proc.h, as far as the masks. Neighbours of one type are joined."""

    _fields_ = (
        ("start, vmspace, sigacts", c_void_p * 4),
        ("flag", c_int),
        ("stat", c_char),
        ("pid", c_int),
        ("oppid, dupfd", c_int * 2),
        ("user_stack, exit_thread", c_void_p * 2),
        ("debugger, sigwait, estcpu, cpticks, pctcpu", c_int * 5),
        ("wchan, wmesg", c_void_p * 2),
        ("swtime, slptime", c_uint * 2),
        ("realtimer, rtime, uticks, sticks, iticks", c_uint64 * 9),
        ("traceflag", c_int),
        ("tracep", c_void_p),
        ("siglist", c_int),
        ("textvp", c_void_p),
        ("holdcnt, sigmask", c_int * 2),
        ("sigignore", c_uint),
        ("sigcatch", c_uint),
    )


def test_masks_are_read_only_from_the_process_that_was_asked_for(monkeypatch):
    def sysctl(name, length, info, *_):
        told = ExternProc(flag=0x4004, pid=77, sigignore=0b100, sigcatch=0b10)
        ctypes.memmove(info, bytes(told), ctypes.sizeof(told))
        return 0

    monkeypatch.setattr(darwin, "_libc", lambda: SimpleNamespace(sysctl=sysctl))
    assert vars(darwin.signals_of(77)) == {"ignored": 0b100, "caught": 0b10, "forked": False}
    assert darwin.signals_of(78) is None
