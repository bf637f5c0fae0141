"""Slow set-up, such as importing pydantic-ai, kept off the event loop and open to a stop."""

import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio.to_thread

T = TypeVar("T")

importing = threading.RLock()
"""Held round a slow import. Two threads that enter one package may each find it half made."""


async def off_loop(function: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(function, abandon_on_cancel=True)


def slow_import(load: Callable[[], T]) -> Callable[[], Awaitable[T]]:
    """Decorates a function that imports. Awaited, it runs off the loop until it has once ended."""
    loaded: list[T] = []

    def load_alone() -> T:
        with importing:
            return load()

    async def once() -> T:
        if not loaded:
            loaded.append(await off_loop(load_alone))
        return loaded[0]

    return once
