"""Other machines to run a script on. A place is one module, named in `PLACES`, with two functions:

``check(away: Away, *, tty: bool, stdin: bool) -> None``
    Runs in the kernel before anything starts. It raises `TruffleError` for what the place cannot
    do, and must be quick. No place can take `stdin`, so each says so in its own words.

``run(order: Order, owner: Owner) -> Exit``
    Starts the script, hands its output and its status to `owner`, and returns once it has ended.
    It waits only in ``owner.pause``. Once ``owner.stopping`` is true, it stops the script gently,
    and by force at ``owner.deadline``, which a second press brings forward. If it cannot confirm
    that, it notes the command that would finish the stop. It also keeps ``order.timeout``.
    If the script leaves processes that a later stop should end, it calls ``owner.linger``.
    A `TruffleError` means that the script could not start, and becomes the cell's one line.

`run` is called in a small process of its own (`proxy`), which takes the keeper's part: it is in its
own session, outlives the kernel, and is never killed by a stop. So `run` must bound its own waits.
That process is ``python -I -S``, with the kernel's environment and folder, and can import only the
standard library and those modules of ours that need nothing more.

`tree.PlacedTree` is the owner's side of it, so jobs, logs and kept jobs work as they do here.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from types import ModuleType

from truffle_magic.core.errors import TruffleError
from truffle_magic.process import launch
from truffle_magic.process.launch import Away, Launch
from truffle_magic.process.programs import search_path

PLACES = {"ssh:HOST": "ssh", "slurm": "slurm"}
"""How the user writes each place, and its module."""


def module_of(on: str) -> ModuleType:
    kind, colon, _ = on.partition(":")
    for form, module in PLACES.items():
        if form.partition(":")[:2] == (kind, colon):
            return import_module(f"{__name__}.{module}")
    raise TruffleError(f"{on[:80]!r} is not a place to run on. Write {' or '.join(PLACES)}.")


def prepare(
    on: str | None,
    script: str,
    cwd: str | None = None,
    env: Mapping[str, str] = {},
    *,
    tty: bool = False,
    stdin: bool = False,
) -> Launch:
    """How to start `script` on that place, or here if it is None."""
    if on is None:
        return launch.prepare(script, (), cwd, env, stdin=stdin)
    if sys.platform == "win32":
        raise TruffleError("Windows cannot run a cell on another machine. Run Jupyter in WSL.")
    away = Away(on, cwd, dict(env))
    module_of(on).check(away, tty=tty, stdin=stdin)
    checked = launch.prepare(script, (), None, env)
    return replace(checked, env={**os.environ, "PATH": search_path()}, away=away)
