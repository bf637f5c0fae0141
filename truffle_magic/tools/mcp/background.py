"""The event loop that connections live on, in a thread of its own.

The kernel's loop will not do: a cell may block it, and a terminal runs none between cells.
"""

import asyncio
import concurrent.futures
import contextvars
import logging
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_TALKATIVE = ("mcp", "client", "httpx2")  # The SDK names its session's logger "client".
_SECONDS_TO_CLOSE = 5


class Background:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._thread = threading.Thread(target=self._run, name="truffle-mcp", daemon=True)
        self._thread.start()

    def start(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        # An empty context, or a connection would keep its first cell's output slots alive.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """A cancellation is passed on to `work`, and does not wait for it."""
        future = self.start(work)
        try:
            return await asyncio.wrap_future(future)
        finally:
            future.cancel()  # Now, since the caller's loop may never run again.

    def close(self) -> None:
        """End the thread once its tasks are done, and give that a few seconds."""
        self._closing.set_result(None)
        self._thread.join(_SECONDS_TO_CLOSE)

    def _run(self) -> None:
        # Their tracebacks would land in whichever cell is running, with URLs and bodies in them.
        names = list(logging.root.manager.loggerDict)
        loggers = [logging.getLogger(n) for n in names if n.partition(".")[0] in _TALKATIVE]
        for logger in loggers:
            logger.addFilter(self._is_from_elsewhere)
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())
        for logger in loggers:
            logger.removeFilter(self._is_from_elsewhere)

    async def _serve(self) -> None:
        await asyncio.wrap_future(self._closing)
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others)

    def _is_from_elsewhere(self, record: logging.LogRecord) -> bool:
        return threading.current_thread() is not self._thread
