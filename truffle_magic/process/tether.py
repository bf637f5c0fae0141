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
_ADD_FOLDERS = "import sys;sys.path+=sys.argv.pop(1).split('\\n');"
KEEPER_CODE = f"{_ADD_FOLDERS}import {_PACKAGE};{_PACKAGE}.{keeper.run.__name__}()"


def tethered(argv: Sequence[str]) -> list[str]:
    """An argv that runs a server, with inherited streams, whose tree cannot outlive this process.

    Start it directly from this process. SIGTERM or SIGINT ends the tree, and the exit status is
    the server's. Windows has no keeper, so there `argv` runs as it is.
    """
    return list(argv) if os.name == "nt" else keeper_argv(arguments(argv, grace=SERVER_GRACE))


def keeper_argv(arguments: list[str]) -> list[str]:
    return [*_python(KEEPER_CODE, _FOLDER), *arguments]


def keeper_module_argv(module: str) -> list[str]:
    """Calls `main` in a module of the keeper's package, which is then all that can be imported."""
    code = f"{_ADD_FOLDERS}from {_PACKAGE}.{module.rpartition('.')[2]} import main;main()"
    return _python(code, _FOLDER)


def arguments(
    argv: Sequence[str],
    *,
    grace: float,
    timeout: float | None = None,
    control: int = -1,
    output: int = -1,
    terminal: int = -1,
    apart: bool = False,
) -> list[str]:
    limit = math.inf if timeout is None else timeout
    settings = (SYSTEM, os.getpid(), control, output, terminal, int(apart), grace, limit)
    return [*map(str, settings), *argv]


def module_argv(module: str) -> list[str]:
    """Calls `main` in a module of ours, in a Python that can import little else."""
    root = os.path.dirname(os.path.dirname(_FOLDER))
    return _python(f"{_ADD_FOLDERS}from {module} import main;main()", root)


def _python(code: str, folder: str) -> list[str]:
    folders = [folder]
    if SYSTEM == "portable" and (psutil := find_spec("psutil")) and psutil.origin:
        folders.append(os.path.dirname(os.path.dirname(psutil.origin)))
    return [sys.executable, "-I", "-S", "-c", code, "\n".join(folders)]
