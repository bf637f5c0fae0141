"""The one kind of event that threads, event loops and signal handlers share."""

import asyncio
import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import anyio

logger = logging.getLogger(__name__)

# On Windows, no signal's handler runs while a thread waits for a lock.
_LONGEST_WAIT = 0.1 if sys.platform == "win32" else threading.TIMEOUT_MAX


class Milestone:
    """Is reached once, and for good."""

    # No locks: `reach` may run in a signal handler, on top of a thread that would hold one.
    # Each change of state is a single dict operation, which is atomic.

    def __init__(self) -> None:
        self.reached = False
        self._callbacks: dict[object, Callable[[], object]] = {}

    def reach(self) -> None:
        self.reached = True
        for key in self._callbacks.copy():
            self._fire(key)

    def then(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Call `callback` wherever this is reached, or now. Returns a function that unhooks it."""
        key = object()
        self._callbacks[key] = callback
        if self.reached:
            self._fire(key)
        return lambda: self._callbacks.pop(key, None)

    @contextmanager
    def calling_soon(self, callback: Callable[[], object]) -> Iterator[None]:
        """Within the block, reaching it wakes this event loop and runs `callback` there."""
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed, so nothing is left to wake.
                loop.call_soon_threadsafe(callback)

        unhook = self.then(wake)
        try:
            yield
        finally:
            unhook()

    async def wait(self) -> None:
        event = anyio.Event()
        with self.calling_soon(event.set):
            await event.wait()

    def join(self, seconds: float | None = None) -> bool:
        """Block until it is reached. False if the time runs out first."""
        gate = threading.Lock()
        gate.acquire()
        unhook = self.then(gate.release)
        until = time.monotonic() + (math.inf if seconds is None else seconds)
        try:
            while not gate.acquire(timeout=max(0, min(until - time.monotonic(), _LONGEST_WAIT))):
                if time.monotonic() >= until:
                    return False
            return True
        finally:
            unhook()

    def _fire(self, key: object) -> None:
        if (callback := self._callbacks.pop(key, None)) is not None:
            try:
                callback()
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException:  # One faulty listener must not keep the news from the others.
                logger.exception("A callback failed")
