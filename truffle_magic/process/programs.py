"""Where programs are looked for: the user's choice, then this Python's folder, then the rest."""

import os
import shutil
import sys
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import cache

from truffle_magic.process.trees import Platform

_ACTIVATED = ("VIRTUAL_ENV", "CONDA_PREFIX")


def search_path(env: Mapping[str, str] = os.environ) -> str:
    """A kernel inherits the PATH of Jupyter's environment, which is seldom the kernel's own.

    So only what has changed since this process started counts as the user's choice.
    """
    at_start, folders = _at_start(), os.get_exec_path(env)
    start = _first_inherited(tuple(folders))
    prefixes = [
        env[name] for name in _ACTIVATED if env.get(name, "") not in ("", at_start.get(name))
    ]
    chosen = [*folders[:start], *(os.path.join(prefix, "bin") for prefix in prefixes)]
    ordered = [*chosen, os.path.dirname(sys.executable), *folders[start:]]
    return os.pathsep.join(dict.fromkeys(ordered))


def find_program(name: str) -> str | None:
    program = shutil.which(name, path=search_path())
    return program and os.path.abspath(program)


@cache
def _first_inherited(folders: tuple[str, ...]) -> int:
    return SequenceMatcher(a=os.get_exec_path(_at_start()), b=folders).get_matching_blocks()[0].b


@cache
def _at_start() -> Mapping[str, str]:
    me = Platform.look_up(os.getpid())
    env = me.environment() if me else {}
    return env if "PATH" in env else os.environ.copy()  # setproctitle overwrites it.
