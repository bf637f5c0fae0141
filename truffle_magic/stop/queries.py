"""Cancels the database queries that a stopped scope's threads wait on."""

import asyncio
import sys
import threading
import time
from contextlib import suppress
from types import FrameType, SimpleNamespace
from typing import Any

from truffle_magic.core.abort import Aborted
from truffle_magic.core.milestone import Milestone
from truffle_magic.stop.connections import Connections, guess, query_in
from truffle_magic.stop.drivers import any_outlives_interrupt
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.threads import Threads

# Most code has let go by the first look, and psycopg has begun to cancel by itself.
_FIRST_LOOK = 0.01
_HANDLER_DEPTH = 16
_LONGEST_PAUSE = 0.25
_SECONDS_TO_SEARCH_AGAIN = 2.0
_STOPS = (KeyboardInterrupt, Aborted, asyncio.CancelledError)


class Queries:
    def __init__(self, scope: Scope, threads: Threads) -> None:
        self._scope, self._threads = scope, threads
        self._cancelled: set[int] = set()
        """The threads that have had a query cancelled."""
        self._requests: dict[int, threading.Thread] = {}
        self._next_search = 0.0

    def cancel_until(self, over: Milestone, at_press: list[tuple[FrameType, int]]) -> None:
        """Again and again, since a driver forgets a cancel that comes just ahead of its query."""
        with suppress(RuntimeError):
            self._cancel_abandoned(at_press if any_outlives_interrupt() else [])
        pause = _FIRST_LOOK
        while not over.join(pause):
            with suppress(RuntimeError):  # A namespace changed while it was read.
                self._cancel_running()
            pause = min(pause * 1.5, _LONGEST_PAUSE)

    def _cancel_abandoned(self, stack: list[tuple[FrameType, int]]) -> None:
        """The query that the main thread was in at the press, perhaps under our signal handler."""
        for frame, offset in stack[:_HANDLER_DEPTH]:
            names = {name: getattr(frame, name) for name in ("f_code", "f_locals", "f_globals")}
            then: Any = SimpleNamespace(**names, f_lasti=offset, f_lineno=0, f_back=None)
            query = query_in(then)
            if found := query.named or query.nearby:
                ours = {*self._threads.idents(), threading.main_thread().ident}
                theirs = [query_in(f) for i, f in sys._current_frames().items() if i not in ours]
                for key, (driver, connection) in found.items():
                    is_theirs = any(key in q.named or key in q.nearby for q in theirs)
                    if driver.outlives_interrupt and not is_theirs:
                        _try(driver.cancel, connection)
                return

    def _cancel_running(self) -> None:
        frames, ours = sys._current_frames(), self._threads.idents()
        queries = {ident: query_in(frames[ident]) for ident in ours & frames.keys()}
        queries = {i: q for i, q in queries.items() if q.named or q.unnamed}
        if not (due := [ident for ident in queries if not self._is_cleaning_up(ident)]):
            return
        others = [f for i, f in frames.items() if i not in (*due, threading.get_ident())]
        theirs = [query_in(frame) for frame in others]
        may_search = time.monotonic() >= self._next_search and not any(q.unnamed for q in theirs)
        for ident in due:
            found = queries[ident].named
            if not found and may_search:  # It reads every object in the kernel.
                self._next_search = time.monotonic() + _SECONDS_TO_SEARCH_AGAIN
                found = guess(queries[ident], others)
            found = {k: v for k, v in found.items() if not any(k in q.named for q in theirs)}
            if found and not self._is_cleaning_up(ident):
                self._cancelled.add(ident)
                self._cancel(found)

    def _is_cleaning_up(self, ident: int) -> bool:
        """The queries of an `except` or `finally` block get the grace period."""
        error: Any = sys._current_exceptions().get(ident)
        error = error[1] if isinstance(error, tuple) else error  # Before Python 3.12.
        while error is not None and not (ident in self._cancelled or isinstance(error, _STOPS)):
            error = error.__context__
        return error is not None and not self._scope.overdue

    def _cancel(self, connections: Connections) -> None:
        """Each in a thread, since a server that is out of reach keeps a cancel waiting."""
        for key, (driver, connection) in connections.items():
            if key not in self._requests or not self._requests[key].is_alive():
                request = threading.Thread(target=_try, args=[driver.cancel, connection])
                request.daemon, self._requests[key] = True, request
                request.start()


def _try(cancel: Any, connection: object) -> None:
    with suppress(Exception):  # It has closed, or the server is gone. The next look tries again.
        cancel(connection)
