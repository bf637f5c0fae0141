"""Cancels the Dask futures that a stopped call made. Dask is never imported here."""

import asyncio
import sys
import time
import weakref
from contextlib import AbstractContextManager, suppress
from typing import Any

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.patching import once_imported, wrapped
from truffle_magic.stop.owner import Owner, current_owner

_SECONDS_FOR_CLIENTS = 0.5
_SECONDS_TO_SEND_RELEASES = 0.05


def watching_futures() -> AbstractContextManager[None]:
    return once_imported("distributed.client", lambda m: wrapped(m.Future, "__init__", _note))


def _note(init: Any, future: Any, *args: object, **options: object) -> None:
    try:
        init(future, *args, **options)
    finally:
        if owner := current_owner():
            owner.dask_futures[id(future)] = weakref.ref(future)
            with suppress(AttributeError, TypeError):  # It has no client yet.
                owner.dask_clients.add(future.client)
            _quieten(future)


def release_futures(owner: Owner) -> list[str]:
    """Releases the unfinished ones, and returns the names of the tasks that run on regardless.

    It waits only a moment for each client, whose scheduler may be out of reach.
    """
    unfinished: dict[Any, list[Any]] = {client: [] for client in owner.dask_clients}
    for reference in list(owner.dask_futures.values()):
        with suppress(AttributeError, KeyError):  # Gone, or the stop came while it was being made.
            future: Any = reference()
            if future.status in ("pending", "lost"):
                unfinished[future.client].append(future)
    waits: list[Milestone] = []
    running: list[str] = []
    for client, futures in unfinished.items():
        with suppress(AttributeError, RuntimeError):  # The client has closed.
            done = Milestone()
            client.loop.add_callback(_release, client, futures, running, done)
            if not _runs_here(client.loop.asyncio_loop):
                waits.append(done)
    deadline = time.monotonic() + _SECONDS_FOR_CLIENTS
    for done in waits:
        done.join(max(deadline - time.monotonic(), 0))
    return running[:]


async def _release(client: Any, futures: list[Any], running: list[str], done: Milestone) -> None:
    # Not `cancel`, which goes by key: it would take along an earlier cell's future with the same
    # key, and all that depends on it. A release cancels only what no other future needs.
    for future in futures:
        future.release()
    with suppress(Exception):  # The names are not worth an error from a cluster in trouble.
        await asyncio.sleep(_SECONDS_TO_SEND_RELEASES)
        stacks, wanted = await client.call_stack(), await client.processing()
        key_split = sys.modules["dask.utils"].key_split
        for worker, keys in stacks.items():
            running += [key_split(key) for key in keys if key not in wanted.get(worker, ())]
    done.reach()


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
