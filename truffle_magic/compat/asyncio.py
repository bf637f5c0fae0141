"""asyncio's hooks for the authors of event loops, which it exports under private names."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from truffle_magic.compat.parts import Part
from truffle_magic.core.errors import TruffleError

_COST = "%%agent runs only on a cell's first line"
_PARTS = [Part("asyncio", f"_{n}", _COST) for n in ("set_running_loop", "leave_task", "enter_task")]


@contextmanager
def running_loop_set_aside() -> Iterator[None]:
    """Lets this thread run another loop, while its own is blocked in the caller."""
    try:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
    except RuntimeError:
        loop = None
    if loop is None:
        yield
        return
    set_running, leave, enter = parts = [part.of(asyncio) for part in _PARTS]
    if not all(parts):
        raise TruffleError(f"On this Python, {_COST}. Give the prompt a cell of its own.")
    if task:
        leave(loop, task)
    set_running(None)
    try:
        yield
    finally:
        set_running(loop)
        if task:
            enter(loop, task)
