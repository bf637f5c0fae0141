"""Command lines for our own processes: the keeper, and those that run a module of ours."""

import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from truffle_magic.process import keeper
from truffle_magic.process.detached import is_vs_codes_kernel

SYSTEM = "linux" if sys.platform == "linux" else "portable"
# On Windows, a virtual environment's is a launcher, which would hold on to the child's pipes.
PYTHON = getattr(sys, "_base_executable", sys.executable) if os.name == "nt" else sys.executable
SERVER_GRACE = 1.5  # Under the 2 s after which an MCP client kills what it started.
_FOLDER, _PACKAGE = os.path.split(keeper.__path__[0])
_ADD_FOLDERS = "import sys;sys.path+=sys.argv.pop(1).split('\\n');"


def under_keeper(argv: Sequence[str]) -> list[str]:
    """An argv that runs a server, with inherited streams, whose tree cannot outlive this process.

    Start it directly from this process. SIGTERM or SIGINT ends the tree, and the exit status is
    the server's. On Windows `argv` runs as it is, and the MCP client gives it a job object.
    """
    if os.name == "nt":
        return list(argv)
    if is_vs_codes_kernel():
        return [*module_argv(f"{__package__}.stand_in"), str(os.getpid()), *argv]
    return keeper_argv(keeper.arguments(SYSTEM, os.getpid(), list(argv), grace=SERVER_GRACE))


def keeper_argv(arguments: list[str]) -> list[str]:
    return [*_python(f"{_ADD_FOLDERS}from {_PACKAGE}.main import main;main()", _FOLDER), *arguments]


def module_argv(module: str) -> list[str]:
    """Calls `main` in a module of ours, in a Python that can import little else."""
    root = os.path.dirname(os.path.dirname(_FOLDER))
    return _python(f"{_ADD_FOLDERS}from {module} import main;main()", root)


def _python(code: str, folder: str) -> list[str]:
    folders = [folder]
    if SYSTEM == "portable" and (psutil := find_spec("psutil")) and psutil.origin:
        folders.append(os.path.dirname(os.path.dirname(psutil.origin)))
    return [PYTHON, "-I", "-S", "-c", code, "\n".join(folders)]
