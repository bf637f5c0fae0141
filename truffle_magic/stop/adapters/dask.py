"""Cancels the Dask futures that a stopped call made. Dask is never imported here."""

import asyncio
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.patching import wrapped
from truffle_magic.stop.owner import Owner, current_owner

_CLIENT = "distributed.client"
_SECONDS_FOR_CLIENTS = 0.5
_SECONDS_TO_SEND_RELEASES = 0.05


@contextmanager
def watching_futures() -> Iterator[None]:
    with ExitStack() as hooks:

        def watch(module: ModuleType) -> None:
            hooks.enter_context(wrapped(module.Future, "__init__", _note))

        if _CLIENT in sys.modules:
            with suppress(AttributeError):  # Another thread is still importing it.
                watch(sys.modules[_CLIENT])
        else:
            finder = _AfterImport(watch)
            sys.meta_path.insert(0, finder)
            hooks.callback(finder.withdraw)
        yield


class _AfterImport:
    """A cell may import Dask and use it at once, so its import is the time to act."""

    def __init__(self, act: Callable[[ModuleType], object]) -> None:
        self._act = act

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _CLIENT else None
        if spec is None:
            return None
        loader: Any = spec.loader

        def execute_then_act(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self._act(module)

        loader.exec_module = execute_then_act
        return spec

    def withdraw(self) -> None:
        self._act = lambda module: None
        with suppress(ValueError, AttributeError):  # At exit, the list is None.
            sys.meta_path.remove(self)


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
