"""The asyncio tasks that the model's code starts, and their end on a stop."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from truffle_magic.core.patching import wrapped
from truffle_magic.stop.owner import Owner, current_owner
from truffle_magic.stop.scope import Scope


@contextmanager
def cancelling_tasks(owner: Owner, names: dict[str, Any]) -> Iterator[None]:
    """A stop of the owner's scope cancels each task that code from `names` starts or runs in."""
    assert owner.ledger
    loop, scope = asyncio.get_running_loop(), owner.ledger.scope

    def create_task(create: Any, coro: Any, **options: Any) -> Any:
        frame = getattr(coro, "cr_frame", None)
        # Not a library's task, which may serve a client from an earlier cell.
        is_theirs = (frame and frame.f_globals is names) or _starter() is names
        if not (is_theirs and current_owner() is owner and asyncio.iscoroutine(coro)):
            return create(coro, **options)
        guarded: Any = _without_exit(coro)
        for name in ("__name__", "__qualname__"):
            setattr(guarded, name, getattr(coro, name, type(coro).__name__))
        task = create(guarded, **options)
        unhook = scope.signal.on_abort(lambda: loop.call_soon_threadsafe(task.cancel))
        task.add_done_callback(lambda _: unhook())
        task.add_done_callback(lambda _: coro.close())  # It may never have started.
        return task

    # Not a task factory: a loop has only one, and that is the code's to set.
    with wrapped(loop, "create_task", create_task):
        yield


def _starter() -> dict[str, Any]:
    """The globals of the code that has asked asyncio for a task."""
    frame = sys._getframe(3)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("asyncio."):
        frame = frame.f_back
    return frame.f_globals


async def _without_exit(coroutine: Any) -> Any:
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:  # These would end the kernel's event loop.
        raise RuntimeError(f"A task raised {error!r}") from None


@contextmanager
def cancelling_this_task(scope: Scope) -> Iterator[None]:
    """Cancels it on each press, as ipykernel would, and once more when the grace is over."""
    scope.add(awaiting := _Awaiting())
    try:
        yield
    finally:
        awaiting.task = None


class _Awaiting:
    waiting = None

    def __init__(self) -> None:
        self.task = asyncio.current_task()

    def end(self, grace: float) -> None:
        if task := self.task:
            loop = task.get_loop()
            loop.call_soon_threadsafe(self._cancel)
            loop.call_soon_threadsafe(loop.call_later, grace, self._cancel)

    async def settle(self) -> None:
        pass

    def _cancel(self) -> None:
        if self.task:
            self.task.cancel()
