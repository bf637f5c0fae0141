"""Runs a coroutine for a magic that cannot await."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from truffle_magic.compat.asyncio import running_loop_set_aside
from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.offload import off_loop
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

T = TypeVar("T")

_SECONDS_TO_CANCEL = 1.0


def run_stoppably(work: Callable[[Scope], Awaitable[T]]) -> T:
    """On a loop of its own, since the kernel's is busy running the magic. An interrupt aborts."""

    async def until_stopped() -> T:
        with cancel_on_abort(scope.signal):
            return await work(scope)

    with Scope() as scope, interruptible(scope), ThreadPoolExecutor(1, "truffle-magic") as thread:
        return thread.submit(asyncio.run, until_stopped()).result()


def call_stoppably(work: Callable[[AbortSignal], T]) -> T:
    """For a function that blocks, which a stop then need not wait for."""
    return run_stoppably(lambda scope: off_loop(lambda: work(scope.signal)))


def run_on_this_thread(work: Callable[[], Awaitable[T]]) -> T:
    """For work that runs the user's code, whose connections and signals are tied to the thread.

    `asyncio.run` would replace the thread's own loop, and wait for threads that a stop gave up on.
    """
    with running_loop_set_aside(), closing(asyncio.new_event_loop()) as loop:
        try:
            return loop.run_until_complete(work())
        finally:
            if left := [task for task in asyncio.all_tasks(loop) if task.cancel()]:
                loop.run_until_complete(asyncio.wait(left, timeout=_SECONDS_TO_CANCEL))
