"""Tells which processes an interrupt has reached, besides this one.

A second SIGINT would cut their checkpoints short. Jupyter's reaches our process group, and VS
Code's our descendants.
"""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

from truffle_magic.process.detached import is_vs_codes_kernel
from truffle_magic.process.keeper.tree import Process
from truffle_magic.process.trees import Platform

# No child of ours, or `os.wait` would wait for it. Not with `&`, which would ignore SIGINT.
_ORPHANED_ECHO = "(kill -KILL $$; read line; echo); :"
_SECONDS_TO_ECHO = 1.0

Heard = Callable[[Process], bool]


@dataclass
class _Presses:
    by_sigint: int = 0
    come_as_messages: bool = False
    """The front end signals nobody, so each such SIGINT is our own."""


presses = _Presses()


class GroupProbe:
    """Only another member of the group can tell."""

    def __init__(self) -> None:
        self._read_end, self._write_end = os.pipe()  # We keep both, so no SIGPIPE can come.
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ORPHANED_ECHO],
            stdin=self._read_end,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
        )
        self._process.wait()

    def dismiss(self) -> Heard | None:
        if sys.platform == "win32":
            raise NotImplementedError
        with self._process as process:
            assert process.stdout
            os.write(self._write_end, b"\n")
            os.close(self._write_end)
            os.close(self._read_end)
            poll = select.poll()
            poll.register(process.stdout, select.POLLIN)
            was_ended = poll.poll(_SECONDS_TO_ECHO * 1000) and not process.stdout.read(1)
        return _is_in_our_group if was_ended else None


class DescendantsProbe:
    """A descendant that could tell would hold up `os.wait`, so this goes by our own SIGINT."""

    def __init__(self) -> None:
        self._before = presses.by_sigint

    def dismiss(self) -> Heard | None:
        was_signalled = presses.by_sigint > self._before and not presses.come_as_messages
        return _was_our_descendant if was_signalled else None


def start_probe() -> GroupProbe | DescendantsProbe:
    return DescendantsProbe() if is_vs_codes_kernel() else GroupProbe()


def _is_in_our_group(process: Process) -> bool:
    return sys.platform != "win32" and process.group == os.getpgrp()


def _was_our_descendant(process: Process) -> bool:
    above: Process | None = process
    while above and above.parent not in (os.getpid(), above.pid, 0):
        above = Platform.look_up(above.parent)
    if above and above.parent == os.getpid():
        return True
    # The interrupt has just ended its parent, unless a shell left it behind with `&`.
    was_left = sys.platform != "win32" and process.ignores(signal.SIGQUIT)
    return _is_in_our_group(process) and not was_left
