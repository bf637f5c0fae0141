"""The small process that each command runs under. See docs/architecture.md.

It runs as ``python -I -S`` with this folder as a top-level package, and is sent to ssh hosts. So it
imports its own modules relatively and nothing else of ours, and must run on Python 3.8. Every
import in `main` delays every command, which rules out `typing`, `json` and `signal` there.
"""

import sys

ORPHAN_RECORD = "TRUFFLE_ORPHAN_RECORD"
"""In a job's supervisor's environment: what `orphan.Orphan` saves if the owner dies."""
NO_RECORD = "null"
"""The job gets all its grace if its owner dies, but nothing is saved."""
KEEPER = "TRUFFLE_KEEPER"
"""Without a subreaper, a daemon is known by this variable, which holds its keeper's pid."""
DETACHED_FROM = "TRUFFLE_DETACHED_FROM"
"""In the environment of a supervisor that is no child of its owner: the kernel's pid."""


def arguments(
    system: str,
    owner: int,
    argv: "list[str]",
    *,
    grace: float,
    timeout: "float | None" = None,
    control: int = -1,
    output: int = -1,
    terminal: int = -1,
    apart: bool = False,
) -> "list[str]":
    """For a `Supervisor`. Without `control`, the program is a server with our streams."""
    settings = system, owner, control, output, terminal, int(apart), grace, timeout or "inf"
    return [*map(str, settings), *argv]


def call_libc(name: str, *arguments: int) -> int:
    """Returns -1, as a failed call does, if the C library has no such function."""
    import ctypes

    function = getattr(ctypes.CDLL(None), name, None)
    return int(function(*arguments)) if function else -1


def read(reader: int) -> bytes:
    """Once it is ready. An error is the end, which is how a terminal or a reset socket gives it."""
    if sys.platform == "win32":
        raise NotImplementedError
    import posix

    try:
        return posix.read(reader, 1 << 16)
    except OSError:
        return b""
