"""Starts a program with the streams and the environment that IPython would give it."""

import os
import shutil

from truffle_magic.process import keeper
from truffle_magic.process.launch import Launch

# The terminal that pexpect makes.
_ON_TERMINAL = 'exec <&1; {stty} rows 24 cols 80 opost; exec "$@"'
# IPython reads until the pipes close, so it waits for a background job that still holds them. So
# does `cat`. This shell's own errors are dropped, since it would remark on a program's signal.
_UNSEEN = "set -o pipefail; ((SHLVL--)); "
_ON_ONE_PIPE = _UNSEEN + 'exec 2>/dev/null; "$@" 2>&1 | {cat}'
_ON_TWO_PIPES = _UNSEEN + (
    'exec 4>&2 2>/dev/null; {{ "$@" 2>&1 >&3 3>&- 4>&- | {cat} >&4 3>&-; }} 3>&1 | {cat}'
)


def on_terminal(argv: list[str]) -> Launch:
    return _launch(_ON_TERMINAL, argv, b"")


def on_pipes(argv: list[str], stdin: bytes, *, apart: bool) -> Launch:
    return _launch(_ON_TWO_PIPES if apart else _ON_ONE_PIPE, argv, stdin)


def _launch(plumbing: str, argv: list[str], stdin: bytes) -> Launch:
    code = plumbing.format(stty=_tool("stty"), cat=_tool("cat"))
    # With -p, bash reads no BASH_ENV, and passes exported functions on untouched.
    return Launch([_tool("bash"), "-pc", code, "bash", *argv], os.curdir, _environment(), stdin)


def _tool(name: str) -> str:
    """Even if the notebook has spoiled its PATH."""
    return shutil.which(name, path=os.defpath) or name


def _environment() -> dict[str, str]:
    """The prelude lets a stop run a bash script's INT trap."""
    env, prelude = dict(os.environ), os.path.join(keeper.__path__[0], "prelude.sh")
    if env.get("BASH_ENV", prelude) != prelude:
        env["TRUFFLE_BASH_ENV"] = env["BASH_ENV"]
    return env | {"BASH_ENV": prelude}
