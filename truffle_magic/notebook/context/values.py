"""Describes one value. Only code of the few types that are known here is ever run."""

import inspect
import re
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from truffle_magic.core.text import clip, plural
from truffle_magic.notebook.context.literals import (
    class_name,
    known_base,
    listing,
    literal,
    scalar,
)
from truffle_magic.notebook.context.tables import Table, table_of

_UNITS = {
    "builtins.str": "character",
    "builtins.bytes": "byte",
    "builtins.bytearray": "byte",
    "collections.deque": "item",
    **{f"builtins.{name}": "item" for name in ("list", "tuple", "set", "frozenset", "dict")},
}
_LAZY = dict.fromkeys(["polars.LazyFrame", "dask.DaskMethodsMixin", "dask_expr.FrameBase"])
_COLUMNS_IN_A_ROW = 30
_MAX_NAMED_COLUMNS = 30
WORD = re.compile(r"\w+")


class Named:
    """What the prompt or the failed cell names. That is never what gets cut."""

    def __init__(self, text: str = "") -> None:
        self._text = text.casefold()
        self.words = frozenset(WORD.findall(text))
        self._folded = {word.casefold() for word in self.words}

    def columns(self, table: Table | None) -> list[int]:
        """Their positions."""
        labels = table.labels or () if table and self._text else ()
        return [n for n, label in enumerate(labels) if self._has(label)][:_MAX_NAMED_COLUMNS]

    def _has(self, label: object) -> bool:
        if type(label) is tuple and label:
            label = label[-1]
        if type(label) is not str and type(label) is not int:
            return False
        text = str(label).casefold() if type(label) is str else literal(label, 20)
        if text in self._folded or text.isidentifier():
            return text in self._folded
        words = WORD.findall(text)
        return bool(words) and self._folded.issuperset(words) and text in self._text


@dataclass(frozen=True)
class Detail:
    columns: int
    """Characters for the list of columns."""
    rows: int = 0
    value: int = 0
    """Characters for a value. With none, no data is shown."""
    source: bool = False
    named: Named = field(default_factory=Named)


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


def leaves_out_columns(value: object, detail: Detail) -> bool:
    with suppress(Exception):
        if table := table_of(value):
            return _columns_that_fit(table, detail)[1] > 0
    return False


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
        facts.append(f"columns {_columns(table, detail)}")
    return ", ".join(facts)


def _columns(table: Table, detail: Detail) -> str:
    first, hidden, later = _columns_that_fit(table, detail)
    gap = [f"… {hidden:,} more"] if hidden else []
    return ", ".join([*first, *gap, *later])


def _columns_that_fit(table: Table, detail: Detail) -> tuple[list[str], int, list[str]]:
    """The first ones, how many are left out, and those after them that are named."""
    labels = table.labels or ()

    def column(position: int) -> str:
        return f"{literal(labels[position], 100)}: {table.dtypes[position]}"

    named = {n: column(n) for n in detail.named.columns(table)}
    room = detail.columns - sum(len(text) + 2 for text in named.values())
    first: list[str] = []
    for n in range(len(labels)):
        if n not in named:
            room -= len(column(n)) + 2
            if room < 0 and (first or named):
                break
        first.append(column(n))
    later = [text for n, text in named.items() if n >= len(first)]
    return first, len(labels) - len(first) - len(later), later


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
