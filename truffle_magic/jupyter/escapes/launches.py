"""Starts a program with the streams and the environment that IPython would give it."""

import os
import shutil

from truffle_magic.process.backends.local import with_prelude
from truffle_magic.process.spec import Launch

# IPython reads until the pipes close, so it waits for a background job that still holds them. So
# does `cat`. This shell's own errors are dropped, since it would remark on a program's signal.
_UNSEEN = "set -o pipefail; ((SHLVL--)); "
_ON_ONE_PIPE = _UNSEEN + 'exec 2>/dev/null; "$@" 2>&1 | {cat}'
_ON_TWO_PIPES = _UNSEEN + (
    'exec 4>&2 2>/dev/null; {{ "$@" 2>&1 >&3 3>&- 4>&- | {cat} >&4 3>&-; }} 3>&1 | {cat}'
)


def on_terminal(argv: list[str]) -> Launch:
    return Launch(argv, os.curdir, with_prelude(dict(os.environ)), ordinary_terminal=True)


def on_pipes(argv: list[str], stdin: bytes, *, apart: bool) -> Launch:
    code = (_ON_TWO_PIPES if apart else _ON_ONE_PIPE).format(cat=_tool("cat"))
    env = with_prelude(dict(os.environ))
    # With -p, bash reads no BASH_ENV, and passes exported functions on untouched.
    return Launch([_tool("bash"), "-pc", code, "bash", *argv], os.curdir, env, stdin)


def _tool(name: str) -> str:
    """Even if the notebook has spoiled its PATH."""
    return shutil.which(name, path=os.defpath) or name
