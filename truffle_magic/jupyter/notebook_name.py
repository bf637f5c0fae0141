"""Which notebook a kept job belongs to, among those of its folder."""

import os
from contextlib import suppress
from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.process.spec import CommandSpec, short_hash


def from_this_notebook(shell: InteractiveShell, spec: CommandSpec) -> CommandSpec:
    if not spec.keep:
        return spec
    return replace(spec, notebook=notebook_name(shell), unattended=not Origin(shell).has_a_user)


def notebook_name(shell: InteractiveShell) -> str:
    """Its file's name. Failing that, its kernel's connection file, which a restart keeps too."""
    origin = Origin(shell)
    told = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    # A runner inherits the name of whichever notebook started it.
    if told and isinstance(told, str) and origin.has_a_user:
        return os.path.basename(told)
    if origin.kernel:
        from ipykernel.connect import get_connection_file

        with suppress(RuntimeError, OSError):
            return f"kernel {short_hash(get_connection_file())}"
    return f"process {os.getpid()}"
