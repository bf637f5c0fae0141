"""Gives Python 3.8 and 3.9 the few newer things that the keeper uses."""

import fcntl
import os
import posix


def install() -> None:
    vars(fcntl).setdefault("F_SETPIPE_SZ", 1031)
    vars(posix).setdefault("waitstatus_to_exitcode", _exit_code)


def _exit_code(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
