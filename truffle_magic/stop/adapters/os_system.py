"""An `os.system` that a stop can reach. C's has the kernel ignore SIGINT while it waits."""

import os
import subprocess
import sys
from typing import Any

from truffle_magic.stop.owner import current_ledger

SAFE_TO_INTERRUPT = True  # Or the code would go on to its next line once the shell had ended.


def system(original: Any, command: Any) -> int:
    if not current_ledger():
        return int(original(command))
    if sys.platform == "win32":
        sys.audit("os.system", command)
        return subprocess.call(command, shell=True)
    argv = [b"sh", b"-c", os.fsencode(command)]
    sys.audit("os.system", argv[-1])
    with subprocess.Popen(argv, -1, "/bin/sh", close_fds=False, restore_signals=False) as shell:
        try:
            return os.waitpid(shell.pid, 0)[1]
        except ChildProcessError:  # The code ignores SIGCHLD.
            return -1
