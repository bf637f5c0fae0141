"""Has a kernel's snapshots take macOS's ways on Linux: no leases, no counts of writes, 256 files.

The snapshot's process runs this file, which stands in for the calls that only Apple's libc has.
"""

import ctypes
import os
import shutil
import sys
from types import SimpleNamespace

import psutil

_CLIENT = "__import__('importlib').import_module('truffle_magic.undo.snapshots.client')"
_RUSAGE_INFO_V4 = """
    user_time system_time pkg_idle_wkups interrupt_wkups pageins wired_size resident_size
    phys_footprint proc_start_abstime proc_exit_abstime child_user_time child_system_time
    child_pkg_idle_wkups child_interrupt_wkups child_pageins child_elapsed_abstime diskio_bytesread
    diskio_byteswritten cpu_time_qos_default cpu_time_qos_maintenance cpu_time_qos_background
    cpu_time_qos_utility cpu_time_qos_legacy cpu_time_qos_user_initiated
    cpu_time_qos_user_interactive billed_system_time serviced_system_time logical_writes
""".split()  # noqa: SIM905
_UUID_WORDS = 2


def imitate(kernel, clones=True):
    hook = f"__import__('runpy').run_path({__file__!r})['become_a_mac']({clones});__import__("
    kernel.run_silently(
        f"(lambda c: setattr(c, '_RUN_MAIN', vars(c).setdefault('usual', c._RUN_MAIN)"
        f".replace('__import__(', {hook!r})))({_CLIENT})"
    )


def stop_imitating(kernel):
    kernel.run_silently(
        f"(lambda c: setattr(c, '_RUN_MAIN', vars(c).pop('usual', c._RUN_MAIN)))({_CLIENT})"
    )


def become_a_mac(clones):
    import resource

    from truffle_magic.core import filesystem

    io_counters = psutil.Process.io_counters

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint32)
    def clonefile(source, target, flags):
        if not clones or flags or os.path.lexists(target) or not os.path.exists(source):
            return -1
        shutil.copy2(source, target)
        return 0

    def proc_pid_rusage(pid, flavor, words):
        assert flavor == 4
        index = _UUID_WORDS + _RUSAGE_INFO_V4.index("logical_writes")
        words[index] = io_counters(psutil.Process(pid)).write_bytes

    def chflags(path, flags):
        assert flags == 0

    def stat(path, usual=os.stat, **options):
        if sys._getframe(1).f_code.co_name == "_unlock":
            return SimpleNamespace(st_flags=0)
        return usual(path, **options)

    libc = filesystem.libc()
    libc.clonefile, libc.proc_pid_rusage = clonefile, proc_pid_rusage
    os.chflags, os.stat = chflags, stat
    del psutil.Process.io_counters
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    sys.platform = "darwin"
