"""Cancels the Dask futures that a stopped call made. Dask is never imported here."""

import asyncio
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from typing import Any

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.patching import wrapped
from truffle_magic.stop.on_import import on_import
from truffle_magic.stop.owner import Owner, current_owner

_SECONDS_FOR_CLIENTS = 0.5


@contextmanager
def cancelling_futures(owner: Owner) -> Iterator[None]:
    """If the owner's scope has stopped when the block ends, its unfinished futures are released."""
    # Weak, since Dask frees a result with its last future. An id that is reused replaces the dead.
    made: dict[int, weakref.ref[Any]] = {}

    def note(init: Any, future: object, *args: object, **options: object) -> None:
        try:
            init(future, *args, **options)
        finally:
            if current_owner() is owner:
                made[id(future)] = weakref.ref(future)
                _quieten(future)

    try:
        with ExitStack() as hooks:

            def watch(module: ModuleType) -> None:
                hooks.enter_context(wrapped(module.Future, "__init__", note))

            hooks.enter_context(on_import("distributed.client", watch))
            yield
    finally:
        if owner.ledger and owner.ledger.scope.signal.aborted:
            _cancel(reference() for reference in list(made.values()))


def _cancel(futures: Iterable[Any]) -> None:
    """Waits a moment for each client's own thread, and never for a scheduler."""
    by_loop: dict[Any, list[Any]] = {}
    for future in futures:
        with suppress(AttributeError):  # Gone, or the stop came while it was being made.
            if future.status in ("pending", "lost"):
                by_loop.setdefault(future.client.loop, []).append(future)
    waits = []
    for loop, unfinished in by_loop.items():
        with suppress(AttributeError, RuntimeError):  # The client has closed.
            loop.add_callback(_release, unfinished, loop, done := Milestone())
            if not _runs_here(loop.asyncio_loop):
                waits.append(done)
    deadline = time.monotonic() + _SECONDS_FOR_CLIENTS
    for done in waits:
        done.join(max(deadline - time.monotonic(), 0))


def _release(futures: list[Any], loop: Any, done: Milestone) -> None:
    # Not `cancel`, which goes by key: it would take along an earlier cell's future with the same
    # key, and all that depends on it. A release cancels only what no other future needs.
    for future in futures:
        future.release()
    loop.add_callback(done.reach)


def _quieten(future: Any) -> None:
    # Ahead of any stop, since `compute` releases its own futures as the stop unwinds it.
    with suppress(AttributeError):  # It has no client yet, or the client has closed.
        loop = future.client.loop.asyncio_loop
        if not isinstance(handler := loop.get_exception_handler(), _QuietHandler):
            loop.set_exception_handler(_QuietHandler(handler))


class _QuietHandler:
    """An abandoned `gather` leaves a task for each future, and each would log a traceback."""

    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __call__(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if type(context.get("exception")).__name__ != "AllExit":
            self._usual(loop, context) if self._usual else loop.default_exception_handler(context)


def _runs_here(loop: asyncio.AbstractEventLoop) -> bool:
    with suppress(RuntimeError):
        return asyncio.get_running_loop() is loop
    return False
