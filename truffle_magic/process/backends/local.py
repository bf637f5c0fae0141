"""This machine: bash runs the script, under a keeper."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.process import keeper
from truffle_magic.process.programs import find_bash, search_path
from truffle_magic.process.spec import FILES, CommandSpec, Launch

PRELUDE = os.path.join(keeper.__path__[0], "prelude.sh")

# The script arrives on standard input and is read whole. As an argument, its size would be
# limited, and a `pgrep -f` or `pkill -f` in it would match its own shell.
# The prelude comes too early to see it, and so leaves a step for afterwards.
_READ_AND_RUN = (
    "IFS= read -rd '' BASH_EXECUTION_STRING; ${_truffle_after_reading-}; "
    '%seval -- "$BASH_EXECUTION_STRING"'
)
# Windows has no terminal, so there what is typed follows the script, after a NUL.
_FROM_KEYBOARD = "" if sys.platform == "win32" else "exec </dev/tty; "

UNATTENDED = {
    "PYTHONUNBUFFERED": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": "true",  # Accepts git's own message, if it has one.
    "EDITOR": "false",
    "VISUAL": "false",
}


def prepare(spec: CommandSpec) -> Launch:
    for name, value in spec.env.items():
        if not name or "=" in name or "\0" in name:
            raise TruffleError(f"{name!r} cannot name an environment variable. Use NAME=VALUE.")
        _encode(value, f"The value of {name}")
    for position, value in enumerate(spec.args, 1):
        _encode(value, f"Argument {position}")
    cwd = os.path.abspath(_folder(spec.cwd))
    if spec.program and not spec.on:
        env = environment({**spec.env, FILES: str(spec.files)})
        return Launch([_program(spec.program[0], env["PATH"]), *spec.program[1:]], cwd, env)
    argv, env, text = bash_argv(_bash(), stdin=spec.stdin), dict(spec.env), spec.bash
    if sys.platform != "win32":
        argv += spec.args
    elif spec.args:  # Git's bash expands the wildcards, quotes and backslashes of its command line.
        text = f"set -- {shlex.join(spec.args)}; {text}"
    if spec.stdin:
        env.setdefault("GIT_TERMINAL_PROMPT", os.environ.get("GIT_TERMINAL_PROMPT", "1"))
    script = _encode(text, "The command")
    return Launch(argv, cwd, environment(env), script)


def bash_argv(bash: str, *, stdin: bool = False) -> list[str]:
    """Runs the script that is on its standard input."""
    redirection = _FROM_KEYBOARD if stdin else "exec </dev/null; "
    return [bash, "--norc", "-c", _READ_AND_RUN % redirection, "bash"]


def _encode(text: str, what: str) -> bytes:
    if "\0" in text:
        raise TruffleError(f"{what} holds a NUL character, which bash cannot take. Remove it.")
    try:
        return os.fsencode(text)
    except UnicodeEncodeError as error:
        bad = text[error.start]
        raise TruffleError(f"{what} holds {bad!a}, which cannot be encoded. Remove it.") from None


def _bash() -> str:
    if bash := find_bash():
        return bash
    if sys.platform == "win32":
        raise TruffleError(
            "Commands run in Git's bash, which was not found. Install it with: "
            "winget install Git.Git"
        )
    path = advice(cell="the kernel's PATH", script="PATH")
    raise TruffleError(f"bash is not on {path}. Install it, or add its folder to PATH.")


def _program(name: str, path: str) -> str:
    if found := shutil.which(os.path.expanduser(name), path=path):
        return os.path.abspath(found)
    raise TruffleError(f"There is no program {name[:200]}. Give its whole path.")


def _folder(cwd: str | None) -> str:
    folder = os.path.expanduser(cwd or os.curdir)
    if not os.path.isabs(folder):
        try:
            os.getcwd()
        except FileNotFoundError:
            name = ""
            with suppress(OSError):
                name = " " + os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
            how = advice(cell="%cd", script="os.chdir")
            raise TruffleError(
                f"The current folder{name} no longer exists. Move to another with {how}."
            ) from None
    if not os.path.isdir(folder):
        problem = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise TruffleError(f"Cannot run in {folder}: it {problem}. Name a folder that exists.")
    return folder


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    env = dict(os.environ)
    for name in ("FORCE_COLOR", "CLICOLOR_FORCE"):
        env.pop(name, None)
    if "matplotlib_inline" in env.get("MPLBACKEND", ""):
        del env["MPLBACKEND"]
    path = search_path({**env, **extra})
    if "CONDA_SHLVL" in env and path.split(os.pathsep)[0] != os.get_exec_path()[0]:
        # Or `conda activate` would put its choice in the place of the old one, behind our folder.
        env["CONDA_SHLVL"] = "0"
    env |= {**UNATTENDED, "PATH": path, **extra}
    if sys.platform == "win32":  # Or Python would write to a pipe in the system's code page.
        return {"PYTHONIOENCODING": "utf-8"} | env
    return with_prelude(env)


def with_prelude(env: dict[str, str]) -> dict[str, str]:
    """The prelude lets a stop run a bash script's INT trap."""
    if env.get("BASH_ENV", PRELUDE) != PRELUDE:
        env["TRUFFLE_BASH_ENV"] = env["BASH_ENV"]  # Clusters define `module` through it.
    return env | {"BASH_ENV": PRELUDE}
