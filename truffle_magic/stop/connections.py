"""Finds the database connection that a thread waits on, from its stack. Only a stop pays for it."""

import gc
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from types import FrameType
from typing import Any

from truffle_magic.stop.drivers import Driver, driver_of, driver_of_type
from truffle_magic.stop.names import innermost
from truffle_magic.stop.operands import operands, variables

Connections = dict[int, tuple[Driver, Any]]
"""By their ids."""

# A query may have Python on top of it: psycopg's wait, or a function that the SQL calls.
_DEPTH = 4
_QUERYING = ("execute", "executemany", "executescript", "fetchone", "fetchmany", "fetchall")
_BOUND_METHODS = ("builtin_function_or_method", "method", "nb_bound_method")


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
            if type(method := innermost(value)).__name__ in _BOUND_METHODS:
                value = getattr(method, "__self__", None)
            driver = driver_of(value)
            query.unnamed |= frame is top and attribute in _QUERYING
            if driver and attribute not in driver.openers:
                query.named |= (found := _connections([value]))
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
