"""Waits that an interrupt ends, and that leave the jobs running."""

import time
from collections.abc import Iterable

import anyio

from truffle_magic.core.milestone import Milestone
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

_WAKE_SECONDS = 0.1


def wait_for(milestones: Iterable[Milestone], seconds: float | None = None) -> bool:
    """False if the time runs out first. An interrupt raises `KeyboardInterrupt`."""
    deadline = None if seconds is None else time.monotonic() + seconds
    # Python's own handler would not do: it is not in place in a cell that awaits, or under a tool.
    with Scope() as scope, interruptible(scope):
        for milestone in milestones:
            either = Milestone()
            unhooks = milestone.then(either.reach), scope.signal.on_abort(either.reach)
            either.join(None if deadline is None else max(0, deadline - time.monotonic()))
            for unhook in unhooks:
                unhook()
            if scope.signal.aborted:
                raise KeyboardInterrupt
            if not milestone.reached:
                return False
    return True


async def wait_awake(milestone: Milestone) -> None:
    """ipykernel's interrupt cancels an awaiting cell only when its loop next wakes.

    Waking by a timeout would cancel the same task at the same moment, and an older anyio would
    swallow both.
    """

    async def keep_awake() -> None:
        while not milestone.reached:
            await anyio.sleep(_WAKE_SECONDS)

    async with anyio.create_task_group() as group:
        group.start_soon(keep_awake)
        await milestone.wait()
        group.cancel_scope.cancel()
