"""One change to a file at a time, in order of arrival, across event loops and threads."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio

_Place = tuple[asyncio.AbstractEventLoop, asyncio.Event]
_queues: dict[str, list[_Place]] = {}
_guard = threading.Lock()


@asynccontextmanager
async def file_queue(real_path: str) -> AsyncIterator[None]:
    place = (asyncio.get_running_loop(), turn := asyncio.Event())
    with _guard:
        queue = _queues.setdefault(real_path, [])
        queue.append(place)
        is_first = len(queue) == 1
    try:
        if not is_first:
            await turn.wait()
        yield
    finally:
        _leave(real_path, place)


def _leave(real_path: str, place: _Place) -> None:
    with _guard:
        queue = _queues.get(real_path, [])
        if place in queue:
            queue.remove(place)
        while queue:
            loop, turn = queue[0]
            try:
                loop.call_soon_threadsafe(turn.set)
                return
            except RuntimeError:  # Its loop has closed, so it would never take its turn.
                del queue[0]
        _queues.pop(real_path, None)


async def settle(work: Callable[[], None]) -> None:
    """Run `work` in a thread. A cancellation, anyio's or asyncio's, waits until it has ended."""
    cancelled: asyncio.CancelledError | None = None
    # A thread of its own: the user's work may fill the shared pools.
    with ThreadPoolExecutor(1, "truffle-write") as thread, anyio.CancelScope(shield=True):
        outcome = asyncio.wrap_future(thread.submit(work))
        while not outcome.done():
            try:
                await asyncio.wait([outcome])
            except asyncio.CancelledError as error:
                cancelled = error
    if failure := outcome.exception():
        raise cancelled or failure
    if cancelled:
        raise cancelled
