"""Jobs that outlive the kernel. See docs/kept-jobs-format.md.

`directory` finds and starts them, and `command` follows one. This file imports neither, because
the process that holds a job imports this package too, and must stay small.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truffle_magic.process.kept.command import KeptCommand
    from truffle_magic.process.kept.directory import (
        Found,
        all_kept,
        check_name,
        find,
        start_or_attach,
    )

__all__ = ["Found", "KeptCommand", "all_kept", "check_name", "find", "start_or_attach"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from truffle_magic.process.kept import directory

    return getattr(directory, name)
