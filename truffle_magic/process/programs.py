"""Where programs are looked for: the user's choice, then this Python's folder, then the rest."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

from truffle_magic.process.trees import Platform

_ACTIVATED = ("VIRTUAL_ENV", "CONDA_PREFIX")
_BIN = "Scripts" if sys.platform == "win32" else "bin"


def search_path(env: Mapping[str, str] = os.environ) -> str:
    """A kernel inherits the PATH of Jupyter's environment, which is seldom the kernel's own.

    So only what has changed since this process started counts as the user's choice.
    """
    at_start, folders = _at_start(), os.get_exec_path(env)
    start = _first_inherited(tuple(folders))
    prefixes = [
        env[name] for name in _ACTIVATED if env.get(name, "") not in ("", at_start.get(name))
    ]
    chosen = [*folders[:start], *(os.path.join(prefix, _BIN) for prefix in prefixes)]
    ours = [os.path.dirname(sys.executable)]
    if sys.platform == "win32":  # Outside a virtual environment, pip is not beside Python.
        ours.append(sysconfig.get_path("scripts"))
    ordered = [*chosen, *ours, *folders[start:]]
    return os.pathsep.join(dict.fromkeys(ordered))


def find_program(name: str) -> str | None:
    program = shutil.which(name, path=search_path())
    return program and os.path.abspath(program)


def find_bash() -> str | None:
    """On Windows it is Git's, or else any but WSL's, which would run the command in Linux."""
    if sys.platform != "win32":
        return find_program("bash")
    folders = [Path(each) for each in search_path().split(os.pathsep) if os.path.isabs(each)]
    gits = [each for each in folders if os.path.isfile(each / "git.exe")]
    roots = [root for git in gits for root in git.parents[:2]]
    roots.append(Path(os.environ.get("PROGRAMFILES", "C:/Program Files"), "Git"))
    roots.append(Path(os.environ.get("LOCALAPPDATA", "C:/"), "Programs", "Git"))
    # The one in bin puts Git's other tools on PATH, which the one in usr/bin does not.
    candidates = [root / "bin" for root in roots if os.path.isdir(root / "usr" / "bin")]
    system = os.environ.get("SYSTEMROOT", "C:/Windows")
    for folder in folders:
        if not (folder.is_relative_to(system) or folder.name.lower() == "windowsapps"):
            candidates.append(folder)
    return next(filter(os.path.isfile, (str(each / "bash.exe") for each in candidates)), None)


@cache
def _first_inherited(folders: tuple[str, ...]) -> int:
    return SequenceMatcher(a=os.get_exec_path(_at_start()), b=folders).get_matching_blocks()[0].b


@cache
def _at_start() -> Mapping[str, str]:
    me = Platform.look_up(os.getpid())
    env = me.environment() if me else {}
    return env if "PATH" in env else os.environ.copy()  # setproctitle overwrites it.
