"""The one owner of a stop. Work registers with a scope, and a press ends the scope."""

import math
import time
from contextlib import AbstractContextManager, ExitStack
from typing import Self

import anyio

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import Limits
from truffle_magic.core.work import Waiting, Work

_DOUBLE_CLICK = 0.5


class Scope:
    """The life of one cell, turn or job.

    The first press aborts `signal`, and gives all work `grace` seconds to end. A later press takes
    that time away. Aborting `signal` in any other way, as a budget does, counts as the first.
    """

    def __init__(self, grace: float = Limits.grace, signal: AbortSignal | None = None) -> None:
        self.signal = signal or AbortSignal()
        self.deadline = math.inf
        """When force is used, by `time.monotonic`."""
        self.pressed = False
        self._grace = grace
        self._last_press = -math.inf
        self._work: list[Work] = []
        self._held = ExitStack()
        self._held.callback(self.signal.on_abort(lambda: self._end_within(self._grace)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        """What is still running is let go: no later abort reaches it."""
        self._held.close()
        self._work = []

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self.deadline

    @property
    def waiting(self) -> list[Waiting]:
        return [waiting for work in self._work[:] if (waiting := work.waiting)]

    def add(self, work: Work) -> None:
        self._work.append(work)
        if self.signal.aborted:
            work.end(min(self._grace, max(0.0, self.deadline - time.monotonic())))

    def hold(self, context: AbstractContextManager[object]) -> None:
        """Enter it until the scope's own block ends."""
        self._held.enter_context(context)

    def press(self) -> None:
        """Safe in any thread, and in a signal handler."""
        if time.monotonic() - self._last_press >= _DOUBLE_CLICK:
            self._last_press, self.pressed = time.monotonic(), True
            self.kill() if self.signal.aborted else self.signal.abort()

    def kill(self) -> None:
        self.signal.abort()
        self._end_within(0)

    async def settle(self) -> None:
        """After a stop, return once all work is gone, even within a cancelled scope."""
        with anyio.CancelScope(shield=True):
            for work in self._work if self.signal.aborted else ():
                await work.settle()

    def _end_within(self, seconds: float) -> None:
        self.deadline = min(self.deadline, time.monotonic() + seconds)
        for work in self._work[:]:
            work.end(seconds)
