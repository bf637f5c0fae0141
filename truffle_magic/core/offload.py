"""Slow set-up, such as importing pydantic-ai, kept off the event loop and open to a stop."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio.to_thread

T = TypeVar("T")


async def off_loop(function: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(function, abandon_on_cancel=True)


def slow_import(load: Callable[[], T]) -> Callable[[], Awaitable[T]]:
    """Decorates a function that imports. Awaited, it runs off the loop until it has once ended."""
    loaded: list[T] = []

    async def once() -> T:
        if not loaded:
            loaded.append(await off_loop(load))
        return loaded[0]

    return once
