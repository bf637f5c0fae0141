"""Whether a stop really ends a tree of processes on this system."""

import sys
import time
from contextlib import suppress

import anyio
import psutil

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.process.command import Command
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.scope import Scope

_PATIENCE = 60
_SLEEPER = """
import os, signal, sys, time
if sys.argv[1] == "deaf":
    signal.signal(signal.SIGINT, signal.SIG_IGN), signal.signal(signal.SIGTERM, signal.SIG_IGN)
if sys.argv[1] == "detached" and hasattr(os, "setsid"):
    os.setsid()
os.write(1, b"pid %d\\n" % os.getpid())
time.sleep(120)
"""
_KINDS = ("plain", "deaf", "detached")
_TREE = f'for kind in {" ".join(_KINDS)}; do "$1" -IS -c "$2" $kind & done; wait'
_PARENT = """
import subprocess, sys
for child in [subprocess.Popen([sys.executable, "-ISc", sys.argv[1], k]) for k in sys.argv[2:]]:
    child.wait()
"""
_ON_MACOS = (
    " On macOS, a daemon that clears its environment escapes, and a program that prints as it "
    "saves fails if it is piped into one that the stop ends."
)
_ON_WINDOWS = " On Windows, a job ends with the kernel and cannot save, unless it has --keep."


async def check_stop(scope: Scope) -> str:
    script, args, grace, caveat = _TREE, [sys.executable, _SLEEPER], _PATIENCE, ""
    if sys.platform == "win32":
        # Bash cannot fork under Wine. A process that ignores Ctrl-C gets all its grace.
        script, args = 'exec "$@"', [sys.executable, "-ISc", _PARENT, _SLEEPER, *_KINDS]
        grace, caveat = 1, _ON_WINDOWS
    elif sys.platform == "darwin":
        caveat = _ON_MACOS
    command = Command(CommandSpec(script, timeout=_PATIENCE, args=args))
    scope.add(command)
    try:
        tree = await _once_started(command)
    finally:
        pressed = time.perf_counter()
        command.end(grace)
        await command.wait()
        command.discard_log()
    took = time.perf_counter() - pressed
    if survivors := [process for process in tree if _is_alive(process)]:
        for process in survivors:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        raise TruffleError(
            f"{len(survivors)} of {len(tree)} processes outlived a stop, and were then killed. "
            "Check with ps after you stop a cell on this system."
        )
    tried = "a tree with a detached process and one that ignores signals"
    return f"{tried} ended in {took:.2f} s.{caveat}"


async def _once_started(command: Command) -> list[psutil.Process]:
    while command.exit is None:
        lines = command.output().splitlines()
        if len(pids := [line[4:] for line in lines if line.startswith("pid ")]) == len(_KINDS):
            return [psutil.Process(int(pid)) for pid in pids]
        await anyio.sleep(0.01)
    raise TruffleError(
        f"A test command did not run ({one_line(command.output(), 200) or 'no output'}). "
        "Check that bash works in a terminal."
    )


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
