"""Says that a request has gone quiet, long before it is given up."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from truffle_magic.core.events import Emit, Status

_NOTICED_AFTER = 5.0


class Silence:
    def __init__(self, limit: float, what_follows: str, emit: Emit) -> None:
        self._limit, self._what_follows, self._emit = limit, what_follows, emit
        self._scope = anyio.CancelScope()
        self._loop = asyncio.get_running_loop()
        self._since, self._has_heard, self._is_shown = time.monotonic(), False, False

    @property
    def lasted_too_long(self) -> bool:
        return self._scope.cancelled_caught

    @contextmanager
    def limited(self) -> Iterator[None]:
        self._check_in(min(_NOTICED_AFTER, self._limit))
        try:
            with self._scope:
                yield
        finally:
            self._timer.cancel()

    def end(self) -> None:
        """A part of the reply has come."""
        self._since, self._has_heard = time.monotonic(), True
        if self._is_shown:
            self._is_shown = False
            self._emit(Status("Writing"))

    def _check_in(self, seconds: float) -> None:
        self._timer = self._loop.call_later(seconds, self._check)

    def _check(self) -> None:
        quiet = time.monotonic() - self._since
        if quiet >= self._limit:
            self._scope.cancel()
            return
        if quiet >= _NOTICED_AFTER and not self._is_shown:
            self._is_shown = True
            nothing = "Nothing more" if self._has_heard else "Nothing"
            text = f"{nothing} has arrived from the model. {self._what_follows}"
            # A limit of inf has no time to count down to.
            self._emit(Status(text, deadline=self._since + min(self._limit, 1e9)))
        self._check_in(min(_NOTICED_AFTER - quiet % _NOTICED_AFTER, self._limit - quiet))
