"""Describes one value. Only code of the few types that are known here is ever run."""

import inspect
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from truffle_magic.core.text import clip, plural
from truffle_magic.jupyter.notebook.context.literals import (
    class_name,
    known_base,
    listing,
    literal,
    scalar,
)
from truffle_magic.jupyter.notebook.context.tables import Table, table_of

_UNITS = {
    "builtins.str": "character",
    "builtins.bytes": "byte",
    "builtins.bytearray": "byte",
    "collections.deque": "item",
    **{f"builtins.{name}": "item" for name in ("list", "tuple", "set", "frozenset", "dict")},
}
_LAZY = dict.fromkeys(["polars.LazyFrame", "dask.DaskMethodsMixin", "dask_expr.FrameBase"])
_COLUMNS_IN_A_ROW = 30


@dataclass(frozen=True)
class Detail:
    columns: int
    """Characters for the list of columns."""
    rows: int = 0
    value: int = 0
    """Characters for a value. With none, no data is shown."""
    source: bool = False


def stamp(value: object) -> int:
    """Differs once a name is rebound, or its value has another size or other columns."""
    # Not a weak reference, which would make numpy refuse to resize an array.
    with suppress(Exception):
        if (text := scalar(value, 200)) is not None and not text.endswith("…"):
            return hash((text, id(type(value))))
        if table := table_of(value):
            labels = (
                n if type(n) is str or type(n) is int else literal(n, 200)
                for n in table.labels or ()
            )
            return hash((id(value), table.shape, table.index, *table.dtypes, *labels))
        return hash((id(value), _summary(value)))
    return id(value)


def describe(value: object, detail: Detail) -> str:
    kind = class_name(type(value))
    # Half-built, or being changed by another thread: its type is still worth telling.
    with suppress(Exception):
        if table := table_of(value):
            return "\n".join([f"{kind}, {_schema(table, detail)}", *_rows(table, detail)])
        if detail.source and type(value) is FunctionType:
            with suppress(OSError):
                return f"function\n{clip(inspect.getsource(value.__code__), detail.value)}"
        shown = literal(value, detail.value) if detail.value else "<"
        return _summary(value) + ("" if shown.startswith("<") else f" = {shown}")
    return kind


def _summary(value: Any) -> str:
    cls = type(value)
    kind = class_name(cls)
    if sized := known_base(value, _UNITS):
        return f"{kind} of {plural(vars(sized[0])['__len__'](value), sized[1])}"
    if cls is FunctionType:
        code = value.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return f"function({listing(names, len(names), 200)})"
    if issubclass(cls, ModuleType):
        return f"module {object.__getattribute__(value, '__dict__')['__name__']}"
    if issubclass(cls, type):
        return f"class {class_name(value)}"
    return f"{kind}, lazy" if known_base(value, _LAZY) else kind


def _schema(table: Table, detail: Detail) -> str:
    facts = [f"shape {table.shape}"]
    if table.index:
        facts.append(f"index {table.index}")
    if table.labels is None:
        facts.append(f"dtype {table.dtypes[0]}")
    elif table.labels:
        pairs = zip(table.labels, table.dtypes, strict=True)
        columns = (f"{literal(label, 100)}: {dtype}" for label, dtype in pairs)
        facts.append(f"columns {listing(columns, len(table.labels), detail.columns)}")
    return ", ".join(facts)


def _rows(table: Table, detail: Detail) -> list[str]:
    if not detail.rows or table.head is None or 0 in table.shape:
        return []
    if table.labels is None:
        values = [literal(value, 80) for value in table.head(0, 3 * detail.rows)]
        return [f"  first values: {listing(values, len(values), detail.columns)}"]
    width = len(table.labels)
    positions = range(min(width, _COLUMNS_IN_A_ROW))
    rows = zip(*(table.head(position, detail.rows) for position in positions), strict=True)
    return [
        f"  row {n}: {listing((literal(v, 80) for v in row), width, detail.columns // 2)}"
        for n, row in enumerate(rows)
    ]
