import collections
import datetime
import subprocess
import sys
import tracemalloc

import dask
import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest

from truffle_magic.notebook.context.values import Detail, describe, stamp

SCHEMA, FULL = Detail(columns=800), Detail(columns=800, rows=3, value=200)
DATA = {"city": ["Oslo", "Lima"], "n": [71, 72]}


@pytest.mark.parametrize(
    ("value", "schema", "data"),
    [
        (
            pd.DataFrame(DATA).astype({"city": "category"}),
            "pandas.DataFrame, shape (2, 2), columns 'city': category, 'n': int64",
            "\n  row 0: 'Oslo', 71\n  row 1: 'Lima', 72",
        ),
        (
            pd.DataFrame(DATA).set_index("city")["n"],
            "pandas.Series, shape (2,), index Index of 'city', dtype int64",
            "\n  first values: 71, 72",
        ),
        (
            pl.DataFrame(DATA).cast({"city": pl.Enum(DATA["city"])}),
            "polars.DataFrame, shape (2, 2), columns 'city': Enum, 'n': Int64",
            "\n  row 0: 'Oslo', 71\n  row 1: 'Lima', 72",
        ),
        (
            pl.Series([[{"a": 1}]]),
            "polars.Series, shape (1,), dtype List(Struct('a': Int64))",
            "\n  first values: <polars.List>",
        ),
        (
            np.eye(2),
            "numpy.ndarray, shape (2, 2), dtype float64",
            "\n  first values: 1.0, 0.0, 0.0, 1.0",
        ),
        (
            np.array([(1, 2.5)], dtype=[("a", "i4"), ("b", "f8")]),
            "numpy.ndarray, shape (1,), columns 'a': int32, 'b': float64",
            "\n  row 0: 1, 2.5",
        ),
        (np.ma.array([7], mask=[True]), "numpy.MaskedArray, shape (1,), dtype int64", ""),
        (pd.DataFrame(), "pandas.DataFrame, shape (0, 0)", ""),
        (np.float32(1.5), "numpy.float32", " = 1.5"),
        (collections.Counter("aa"), "collections.Counter of 1 item", " = {'a': 2}"),
        (list(range(99)), "list of 99 items", " = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, … 89 more]"),
        (datetime.datetime(2020, 1, 2), "datetime.datetime", " = 2020-01-02 00:00:00"),
        (pd.Timestamp("2020-01-02", tz="UTC"), "pandas.Timestamp", " = 2020-01-02 00:00:00+00:00"),
        (pd, "module pandas", ""),
        (pd.Series, "class pandas.Series", ""),
    ],
    ids=lambda value: type(value).__name__,
)
def test_schema_has_no_data_and_full_adds_some(value, schema, data):
    assert describe(value, SCHEMA) == schema
    assert describe(value, FULL) == schema + data


def traps(calls, *names):
    return {name: lambda *args, name=name: calls.append(name) for name in names}


@pytest.mark.parametrize(
    "base", [object, list, dict, str, int, pd.DataFrame, pl.DataFrame, np.ndarray]
)
def test_no_code_of_an_unknown_class_runs(base):
    calls = []
    common = ("__repr__", "__str__", "__len__", "__iter__", "__eq__", "__hash__", "__bool__")
    cls = type("Odd", (base,), {"__module__": "__main__"})
    value = cls(*{pd.DataFrame: [DATA], pl.DataFrame: [DATA], np.ndarray: [2]}.get(base, []))
    array = np.fromiter([value], object)
    holders = [[value], {"key": value}, array, pd.DataFrame({"a": array}, dtype=object)]
    for name, trap in traps(calls, *common, "__getattribute__", "__getattr__").items():
        setattr(cls, name, trap)
    for name, trap in traps(calls, "shape", "columns", "dtypes").items():
        setattr(cls, name, property(trap))

    texts = [describe(v, FULL) for v in (value, cls, *holders) if stamp(v) is not None]
    made = list(calls)
    for name in (*common, "__getattribute__"):
        delattr(cls, name)
    assert made == []
    assert texts[0].startswith("Odd")
    assert "row 0" in texts[-1]
    assert ("shape (2," in texts[0]) == hasattr(base, "shape")


def test_object_that_lies_about_its_class_is_taken_for_what_it_is():
    class Proxy:
        __module__ = "__main__"
        __class__ = property(lambda self: pytest.fail("woken"))

    proxy = Proxy()
    assert (describe(proxy, FULL), stamp(proxy)) == ("Proxy", stamp(proxy))


def test_lazy_values_are_never_computed():
    calls = []
    lazy = [
        pl.LazyFrame(DATA).map_batches(calls.append),
        dask.delayed(calls.append)(1),
        dask.array.ones(3).map_blocks(calls.append, meta=np.ones(0)),
    ]
    texts = [describe(value, FULL) for value in lazy if stamp(value) is not None]
    assert texts == ["polars.LazyFrame, lazy", "dask.Delayed, lazy", "dask.Array, lazy"]
    assert calls == []


@pytest.mark.parametrize(
    "change",
    [
        "frame['new'] = 1",
        "frame.loc[2] = 0.0",
        "frame.columns = [*range(9_999), 'last']",
        "frame[9_999] = frame[9_999].astype('float32')",
    ],
)
def test_change_in_place_shows_even_past_the_columns_that_are_listed(change):
    frame = pd.DataFrame(np.zeros((2, 10_000)))
    before = stamp(frame)
    assert stamp(frame) == before
    assert describe(frame, SCHEMA).endswith("61: float64, … 9,938 more")
    exec(change)
    assert stamp(frame) != before


def test_array_can_still_be_resized_and_that_is_a_change():
    array = np.zeros(2)
    before = stamp(array)
    array.resize(3)
    assert stamp(array) != before


def test_no_data_is_copied():
    column = np.arange(10_000_000)
    frame = pd.DataFrame({"a": column}, copy=False)
    values = [column, column.reshape(2, -1).T, frame, frame["a"], frame.T, "x" * 10_000_000]
    frame.attrs["raw"] = column
    tracemalloc.start()
    try:
        texts = [describe(value, FULL) for value in values if stamp(value) is not None]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000
    assert "shape (1, 10000000)" in texts[4]
    assert max(map(len, texts)) < 1_500


def test_container_that_holds_itself_ends():
    loop = []
    loop.append(loop)
    assert describe(loop, FULL) == "list of 1 item = [[[[…]]]]"


def test_no_data_library_is_imported():
    code = (
        "import sys, truffle_magic.jupyter.context, truffle_magic.stop.adapters.dask\n"
        "print(sorted({'numpy', 'pandas', 'polars', 'dask', 'distributed'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
