"""Keeps our processes out of the kernel's tree where an interrupt signals all of that tree.

VS Code's does. Elsewhere they stay children, so that a hub counts their memory, and so that a
container whose first process reaps nothing gets no zombies.
"""

import functools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from truffle_magic.process.keeper import DETACHED_FROM

if TYPE_CHECKING:
    import psutil

_VS_CODES_CONNECTION_FILE = re.compile(r"\bkernel-v\d[\w-]*\.json")
_FORK = """\
import posix
if pid := posix.fork():
    posix.write({pipe}, b"%d" % pid)
    posix._exit(0)
posix.close({pipe})
posix.setsid()
"""
_KILLED = -9


@functools.cache
def is_vs_codes_kernel() -> bool:
    """It started this process itself. Its variables would not tell, since they are inherited."""
    return any(map(_VS_CODES_CONNECTION_FILE.search, sys.orig_argv))


class Detached:
    """As a `Popen` of ``python -c``, but the process is no descendant of this one."""

    pid: int

    def __init__(
        self, argv: list[str], *, env: Mapping[str, str], pass_fds: Sequence[int], **options: Any
    ) -> None:
        if sys.platform == "win32":
            raise NotImplementedError
        reader, writer = os.pipe()
        code = argv.index("-c") + 1
        argv = [*argv[:code], _FORK.format(pipe=writer) + argv[code], *argv[code + 1 :]]
        env = {DETACHED_FROM: str(os.getpid()), **env}
        with open(reader, "rb", 0) as news, open(writer, "wb", 0):
            # Inherited, so an interrupt that comes before the fork is not passed on.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                first = subprocess.Popen(argv, env=env, pass_fds=(writer, *pass_fds), **options)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            status = first.wait()
            os.set_blocking(reader, False)
            if not (pid := news.read(32)):
                raise OSError(0, f"its supervisor ended at once, with status {status}")
        self.pid = int(pid)

    def terminate(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)

    def wait(self) -> int:
        """There is nothing to reap. Only a kill makes its status matter."""
        return _KILLED


def detached_from(process: "psutil.Process") -> int | None:
    """For a detached supervisor, the kernel that would otherwise be its parent."""
    import psutil

    with suppress(psutil.AccessDenied, KeyError, ValueError):
        return int(process.environ()[DETACHED_FROM])
    return None
