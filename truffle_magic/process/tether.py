"""Command lines that run a program under the keeper."""

import math
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from truffle_magic.process import keeper

SYSTEM = "linux" if sys.platform == "linux" else "portable"
SERVER_GRACE = 1.5  # Under the 2 s after which an MCP client kills what it started.
_FOLDER, _PACKAGE = os.path.split(keeper.__path__[0])
KEEPER_CODE = (
    "import sys;sys.path+=sys.argv.pop(1).split('\\n');"
    f"import {_PACKAGE};{_PACKAGE}.{keeper.run.__name__}()"
)


def tethered(argv: Sequence[str]) -> list[str]:
    """An argv that runs a server, with inherited streams, whose tree cannot outlive this process.

    Start it directly from this process. SIGTERM or SIGINT ends the tree, and the exit status is
    the server's. Windows has no keeper, so there `argv` runs as it is.
    """
    return list(argv) if os.name == "nt" else keeper_argv(argv, grace=SERVER_GRACE)


def keeper_argv(
    argv: Sequence[str],
    *,
    grace: float,
    timeout: float | None = None,
    control: int = -1,
    output: int = -1,
) -> list[str]:
    folders = [_FOLDER]
    if SYSTEM == "portable" and (psutil := find_spec("psutil")) and psutil.origin:
        folders.append(os.path.dirname(os.path.dirname(psutil.origin)))
    limit = math.inf if timeout is None else timeout
    settings = ("\n".join(folders), SYSTEM, os.getpid(), control, output, grace, limit)
    return [sys.executable, "-I", "-S", "-c", KEEPER_CODE, *map(str, settings), *argv]
