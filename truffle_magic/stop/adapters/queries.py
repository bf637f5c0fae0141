"""Cancels the database queries that a stopped scope's threads wait on.

It finds a connection from the waiting thread's stack, so only a stop pays. The drivers' classes are
in C and cannot be wrapped, and a connection may be older than the extension.
"""

import gc
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from types import FrameType, SimpleNamespace
from typing import Any

from truffle_magic.core.milestone import Milestone
from truffle_magic.stop.adapters.drivers import (
    Driver,
    any_outlives_interrupt,
    driver_of,
    driver_of_type,
)
from truffle_magic.stop.adapters.operands import operands, variables
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.threads import Threads, innermost
from truffle_magic.stop.user_code import STOPS

# Most code has let go by the first look, and psycopg has begun to cancel by itself.
_FIRST_LOOK = 0.01
_HANDLER_DEPTH = 16
_LONGEST_PAUSE = 0.25
_SECONDS_TO_SEARCH_AGAIN = 2.0
# A query may have Python on top of it: psycopg's wait, or a function that the SQL calls.
_DEPTH = 4
_QUERYING = ("execute", "executemany", "executescript", "fetchone", "fetchmany", "fetchall")
_BOUND_METHODS = ("builtin_function_or_method", "method", "nb_bound_method")

Connections = dict[int, tuple[Driver, Any]]
"""By their ids."""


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
        due = [ident for ident in queries if not self._is_cleaning_up(ident)]
        if not due:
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
        while error is not None and not (ident in self._cancelled or isinstance(error, STOPS)):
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


@dataclass
class Query:
    """What a thread's current expression says about its query, if it runs one."""

    named: Connections = field(default_factory=dict)
    unnamed: bool = False
    """Its connection is in no variable that the expression names, as in `connect().execute()`."""
    nearby: Connections = field(default_factory=dict)
    """For a relation of DuckDB 1, which hides its connection: all that it could be."""


def query_in(top: FrameType) -> Query:
    query = Query()
    for frame in islice(_stack(top), _DEPTH):
        for value, attribute in operands(frame, with_arguments=frame is top):
            method = innermost(value)
            if type(method).__name__ in _BOUND_METHODS:
                value = getattr(method, "__self__", None)
            driver = driver_of(value)
            query.unnamed |= frame is top and attribute in _QUERYING
            if driver and attribute not in driver.openers:
                found = _connections([value])
                query.named |= found
                if not found and driver.default and frame is top:
                    query.nearby |= _nearby(top, driver)
        if query.named:
            return Query(query.named)
    query.unnamed |= bool(query.nearby)
    return query


def guess(query: Query, others: Iterable[FrameType]) -> Connections:
    """For an unnamed query, the connections that it may be on and that `others` do not mention."""
    theirs = _connections(v for top in others for frame in _stack(top) for v in variables(frame))
    found = query.nearby or _connections(_temporaries())
    return {key: each for key, each in found.items() if key not in theirs}


def _temporaries() -> list[object]:
    """The cursors and connections that nothing holds but a running expression."""
    everything = gc.get_objects()
    kinds = set(filter(driver_of_type, set(map(type, everything))))
    candidates = tuple([each for each in everything if type(each) in kinds])
    del everything
    # After `gc.freeze`, the collector no longer reports a namespace as a holder.
    stacks = map(_stack, sys._current_frames().values())
    namespaces = {id(frame.f_globals): frame.f_globals for stack in stacks for frame in stack}
    holders = [each for each in gc.get_referrers(*candidates) if each is not candidates]
    held = set(map(id, gc.get_referents(*holders, *namespaces.values())))
    return [each for each in candidates if id(each) not in held]


def _nearby(top: FrameType, driver: Driver) -> Connections:
    values = [v for frame in _stack(top) for v in (*variables(frame), *frame.f_globals.values())]
    return _connections(value for value in values if driver_of(value) is driver)


def _connections(values: Iterable[object]) -> Connections:
    return {
        id(connection): (driver, connection)
        for value in values
        if (driver := driver_of(value)) and (connection := driver.connection_of(value)) is not None
    }


def _stack(top: FrameType) -> Iterable[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(top))
