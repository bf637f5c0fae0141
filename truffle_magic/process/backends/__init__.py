"""Where a command runs. To add a backend, write one module and name it in `BACKENDS`."""

import os
import sys
from dataclasses import replace
from importlib import import_module
from typing import Protocol

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.folders import working_folder
from truffle_magic.process.spec import CommandSpec, Launch

BACKENDS = {None: "local", "ssh:HOST": "ssh", "slurm": "slurm"}
"""What the user writes after ``--on``, and the module for it."""


class Backend(Protocol):
    """A module. One for another machine is also a `remote.RemoteBackend`."""

    def prepare(self, spec: CommandSpec) -> Launch:
        """Runs in the kernel, and is quick. It raises `TruffleError` for what it cannot do."""


def backend_for(on: str | None) -> Backend:
    for form, module in BACKENDS.items():
        if _kind(form) == _kind(on):
            return import_module(f"{__name__}.{module}")
    forms = " or ".join(filter(None, BACKENDS))
    raise TruffleError(f"{str(on)[:80]!r} is not a place to run on. Write {forms}.")


def prepare(spec: CommandSpec) -> CommandSpec:
    """Check it, and fix the folder and the environment of this moment, however late it starts."""
    if spec.launch:
        return spec
    if spec.timeout is not None and not spec.timeout > 0:
        raise TruffleError(f"The timeout is {spec.timeout}. Give seconds above 0, or leave it out.")
    if not spec.limits.grace >= 0:
        raise TruffleError(f"The grace period is {spec.limits.grace}. Give 0 or more seconds.")
    if spec.on and sys.platform == "win32":
        raise TruffleError("Windows cannot run a cell on another machine. Run Jupyter in WSL.")
    spec = replace(spec, script=spec.script.replace("\r\n", "\n"), folder=working_folder())
    launch = backend_for(spec.on).prepare(spec)
    log = spec.log and os.path.abspath(os.path.expanduser(spec.log))
    return replace(spec, launch=launch, log=log)


def _kind(on: str | None) -> object:
    return on and on.partition(":")[:2]
