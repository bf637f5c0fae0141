"""Runs a coroutine for a line magic, which cannot await."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from truffle_magic.core.abort import cancel_on_abort
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

T = TypeVar("T")


def run_stoppably(work: Callable[[Scope], Awaitable[T]]) -> T:
    """On a loop of its own, since the kernel's is busy running the magic. An interrupt aborts."""

    async def until_stopped() -> T:
        with cancel_on_abort(scope.signal):
            return await work(scope)

    with Scope() as scope, interruptible(scope), ThreadPoolExecutor(1, "truffle-magic") as thread:
        return thread.submit(asyncio.run, until_stopped()).result()
