"""A user attaches a file as ``@name``, and a small model then passes that as its path."""

import os

from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.offload import off_loop
from truffle_magic.files.paths import locate


def meant(path: str) -> str:
    """`path` without its ``@``, if only that names a file."""
    is_mention = path.startswith("@") and not os.path.lexists(locate(path))
    return path[1:] if is_mention and os.path.isfile(locate(path[1:])) else path


async def meant_off_loop(path: str, signal: AbortSignal) -> str:
    if not path.startswith("@"):
        return path
    with cancel_on_abort(signal):
        return await off_loop(lambda: meant(path))
