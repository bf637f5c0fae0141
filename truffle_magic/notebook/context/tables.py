"""One view of the frames and arrays of pandas, polars and numpy, which are never imported here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from truffle_magic.notebook.context.literals import class_name, known_base, listing, literal

# A transposed frame can have millions, and pandas would allocate for each.
_MAX_COLUMNS = 100_000
_NESTED = ("List", "Array", "Struct")


@dataclass(frozen=True)
class Table:
    shape: tuple[int, ...]
    dtypes: Sequence[str]
    """One for each label, or else a single one."""
    labels: Sequence[object] | None
    head: Callable[[int, int], Sequence[object]] | None
    """The first values of a column, by its position and their number."""
    index: str = ""


def table_of(value: object) -> Table | None:
    found = known_base(value, READERS)
    return found[1](value, found[0]) if found else None


def _plain(value: object, base: type) -> Any:
    """An instance of `base` on the same data, so that nothing which a subclass overrides runs."""
    twin: Any = object.__new__(base)
    vars(twin).update(object.__getattribute__(value, "__dict__"))
    twin.attrs = {}  # Or pandas would copy them deeply for each slice.
    return twin


def _is_standard(dtype: object) -> bool:
    return class_name(type(dtype)).startswith(("numpy.", "pandas."))


def _pandas_dtypes(dtypes: list[Any]) -> list[str]:
    distinct = {id(dtype): dtype for dtype in dtypes}
    names = {n: d.name if _is_standard(d) else class_name(type(d)) for n, d in distinct.items()}
    return [names[id(dtype)] for dtype in dtypes]


def _pandas_head(series: Any, count: int) -> list[object]:
    if _is_standard(series.dtype):
        return list(series.iloc[:count].tolist())
    return [series.dtype] * min(count, len(series))


def _pandas_index(index: Any) -> str:
    kind = class_name(type(index)).removeprefix("pandas.")
    names = [literal(name, 60) for name in index.names if name is not None]
    if names:
        return f"{kind} of {listing(names, len(names), 200)}"
    return "" if kind == "RangeIndex" else kind


def _pandas_frame(value: object, base: type) -> Table:
    frame = _plain(value, base)
    if len(frame.columns) > _MAX_COLUMNS:
        return Table(frame.shape, [], [], None)
    return Table(
        frame.shape,
        _pandas_dtypes(frame.dtypes.tolist()),
        frame.columns.tolist(),
        lambda position, count: _pandas_head(frame.iloc[:, position], count),
        _pandas_index(frame.index),
    )


def _pandas_series(value: object, base: type) -> Table:
    series = _plain(value, base)
    return Table(
        (len(series.index),),
        _pandas_dtypes([series.dtype]),
        None,
        lambda position, count: _pandas_head(series, count),
        _pandas_index(series.index),
    )


def _polars_dtype(dtype: Any) -> str:
    """Not `str`, which lists the values of an Enum."""
    name = class_name(type(dtype)).removeprefix("polars.")
    if name in ("List", "Array"):
        return f"{name}({_polars_dtype(dtype.inner)})"
    if name == "Struct":
        fields = (f"{literal(f.name, 40)}: {_polars_dtype(f.dtype)}" for f in dtype.fields)
        return f"Struct({listing(fields, len(dtype.fields), 120)})"
    return str(dtype) if name in ("Datetime", "Duration", "Decimal") else name


def _polars_head(series: Any, count: int) -> list[object]:
    # One nested value can be of any size, and would be copied.
    if type(series.dtype).__name__ in _NESTED:
        return [series.dtype] * min(count, len(series))
    return list(series.head(count).to_list())


def _polars_frame(value: object, base: type) -> Table:
    frame = _plain(value, base)
    return Table(
        frame.shape,
        [_polars_dtype(dtype) for dtype in frame.dtypes],
        frame.columns,
        lambda position, count: _polars_head(frame.to_series(position), count),
    )


def _polars_series(value: object, base: type) -> Table:
    series = _plain(value, base)
    dtypes = [_polars_dtype(series.dtype)]
    return Table(series.shape, dtypes, None, lambda position, count: _polars_head(series, count))


def _numpy_array(value: Any, base: Any) -> Table:
    array = base.view(value, base)
    dtype, names = array.dtype, array.dtype.names

    def head(position: int, count: int) -> list[object]:
        return list((array[names[position]] if names else array).flat[:count])

    dtypes = [dtype[name].name for name in names] if names else [dtype.name]
    # The raw values of a subclass can mislead: those under a mask, or without their unit.
    return Table(array.shape, dtypes, names, head if type(value) is base else None)


READERS: dict[str, Callable[[Any, Any], Table]] = {
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": _pandas_series,
    "polars.DataFrame": _polars_frame,
    "polars.Series": _polars_series,
    "numpy.ndarray": _numpy_array,
}
