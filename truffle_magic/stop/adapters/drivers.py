"""The database drivers whose queries a stop cancels. None is ever imported here."""

import gc
import sys
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Driver:
    modules: tuple[str, ...]
    """Its packages, the public one first."""
    connection: str
    cancels: tuple[str, ...]
    """The connection's public methods for that. The first that it has is used."""
    openers: tuple[str, ...] = ("connect",)
    """The calls that return another connection."""
    default: str | None = None
    """The function that returns the connection which the module's own functions use."""
    outlives_interrupt: bool = False
    """Its call gives way to a KeyboardInterrupt, but its own threads go on with the query."""

    def connection_of(self, value: Any) -> Any:
        """`value` itself, or the connection of a cursor or a relation. None if it does not say."""
        if value is sys.modules.get(self.modules[0]):
            default = getattr(value, self.default, None) if self.default else None
            return default() if callable(default) else default
        held = gc.get_referents(value)
        held += [each for names in held if type(names) is dict for each in list(names.values())]
        return next(filter(self.is_connection, [value, *held]), None)

    def is_connection(self, value: object) -> bool:
        return any(kind.__name__ == self.connection for kind in type(value).__mro__)

    def cancel(self, connection: object) -> None:
        getattr(connection, next(name for name in self.cancels if hasattr(connection, name)))()


_DRIVERS = [
    Driver(("sqlite3",), "Connection", ("interrupt",)),
    Driver(
        ("duckdb", "_duckdb"),
        "DuckDBPyConnection",
        ("interrupt",),
        openers=("connect", "cursor", "duplicate"),
        default="default_connection",
        outlives_interrupt=True,
    ),
    Driver(("psycopg",), "Connection", ("cancel_safe", "cancel")),
    Driver(("psycopg2",), "connection", ("cancel",)),
]
_BY_MODULE = {module: driver for driver in _DRIVERS for module in driver.modules}


def any_outlives_interrupt() -> bool:
    return any(d.outlives_interrupt and d.modules[0] in sys.modules for d in _DRIVERS)


def driver_of(value: object) -> Driver | None:
    """The driver whose module or object this is."""
    for name, driver in _BY_MODULE.items():
        if value is not None and value is sys.modules.get(name):
            return driver
    return driver_of_type(type(value))


def driver_of_type(kind: type) -> Driver | None:
    packages = (str(getattr(base, "__module__", "")).partition(".")[0] for base in kind.__mro__)
    return next((_BY_MODULE[package] for package in packages if package in _BY_MODULE), None)
