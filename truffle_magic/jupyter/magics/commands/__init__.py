"""``%truffle SUBCOMMAND``."""

import difflib
import importlib

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import clean
from truffle_magic.jupyter.magics.grammar import subcommands, truffle_help
from truffle_magic.jupyter.session import Session

# Each is a function of that name, imported on demand, which returns the text to print.
_MODULES = {
    "conversation": ("history", "reset", "usage", "compact"),
    "context": ("context",),
    "doctor": ("doctor",),
    "install_kernel": ("install-kernel",),
    "jobs": ("jobs", "stop", "attach"),
    "login": ("login",),
    "recording": ("record", "replay"),
    "saved": ("resume", "restore", "saved"),
    "work": ("undo", "export"),
}


def run_command(session: Session, line: str) -> None:
    name, rest = [*line.split(maxsplit=1), "", ""][:2]
    if name in ("", "help"):
        print(truffle_help())
        return
    if name not in subcommands():
        guess = "".join(
            f" Did you mean {n}?" for n in difflib.get_close_matches(name, subcommands(), 1)
        )
        raise TruffleError(f"%truffle has no subcommand {name!r}.{guess} Run %truffle for a list.")
    arguments = vars(subcommands()[name].read(rest))
    module = next(module for module, names in _MODULES.items() if name in names)
    handler = getattr(importlib.import_module(f"{__name__}.{module}"), name.replace("-", "_"))
    if text := handler(session, **arguments):
        print(clean(text))
