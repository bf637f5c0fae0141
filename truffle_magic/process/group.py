"""The other members of this process's group, all of which Jupyter's own interrupt signals."""

import os
import signal
import sys
from contextlib import suppress

import psutil

from truffle_magic.process.keeper.tree import Process, family
from truffle_magic.process.trees import Platform


def interrupt_group() -> None:
    for process in _members():
        process.send(signal.SIGINT)


def born_since(moment: float, latest_pid: int) -> list[Process]:
    """Except those that an older member started, such as the new worker of a server."""
    members = _members()
    older = {each for each in members if (each.born, each.pid) <= (moment, latest_pid)}
    spared = older | set(family([each for each in older if not _forks_for_us(each)], members))
    return [each for each in members if each not in spared]


def _members() -> list[Process]:
    me = os.getpid()
    if sys.platform == "win32" or os.getpgrp() != me:  # The group is that of whoever started us.
        return []
    found = (Platform.look_up(pid) for pid in Platform.pids() if pid != me)
    return [each for each in found if each and each.group == me]


def _forks_for_us(process: Process) -> bool:
    with suppress(psutil.Error):
        command = " ".join(psutil.Process(process.pid).cmdline())
        return process.parent == os.getpid() and "forkserver import main" in command
    return False
