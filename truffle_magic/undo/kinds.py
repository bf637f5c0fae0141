"""How to weigh, digest, copy and put back each kind of value that can change in place.

Types are matched exactly, so that no method of a user's subclass is ever called.
"""

import marshal
import sys
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

_ITEM_BYTES = 32
_SAMPLE = 1_000
_PLAIN = {int, float, complex, bool, str, bytes, type(None)}
_IMMUTABLE = {
    "builtins": {"range"},
    "datetime": {"date", "datetime", "time", "timedelta"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "pandas": {"Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType"},
    "pathlib": {"PosixPath"},
    "re": {"Pattern"},
    "uuid": {"UUID"},
}


class Reading:
    """A digest of one value, and the objects in it that need a digest of their own."""

    def __init__(self) -> None:
        self.digest = 0
        self.inner: list[object] = []

    def add(self, data: Any) -> None:
        self.digest = zlib.crc32(
            data.encode(errors="replace") if type(data) is str else data, self.digest
        )

    def add_items(self, items: Iterable[object]) -> None:
        tokens = list(items)
        if not _PLAIN.issuperset(map(type, tokens)):
            tokens = list(map(self.token, tokens))
        self.add(marshal.dumps(tokens, 2))  # Later versions depend on what is shared.

    def token(self, item: object) -> Any:
        if type(item) in _PLAIN:
            return item
        if is_immutable(item):
            return [repr(item)]
        self.inner.append(item)
        return (id(item),)

    def add_array(self, array: Any) -> None:
        self.add(f"{array.shape}{array.dtype}")
        if array.dtype.hasobject:
            self.add_items(array.ravel().tolist())
        elif array.nbytes:
            self.add(array.ravel().view("u1"))


class Kind:
    def size(self, value: Any) -> int:
        return len(value) * _ITEM_BYTES

    def read(self, value: Any, into: Reading, whole: bool) -> None:
        """Unless `whole`, it reads only a sample."""
        into.add(str(len(value)))
        into.add_items(islice(value, None if whole else _SAMPLE))

    def copy(self, value: Any) -> Any:
        return value.copy()

    def put_back(self, value: Any, copy: Any) -> None:
        value.clear()
        value.extend(copy)


class _Frozen(Kind):
    def copy(self, value: Any) -> Any:
        return value


class _Bytes(Kind):
    def size(self, value: Any) -> int:
        return len(value)

    def read(self, value: Any, into: Reading, whole: bool) -> None:
        into.add(value if whole else value[:: _step(value)])


class _Mapping(Kind):
    def read(self, value: Any, into: Reading, whole: bool) -> None:
        into.add(str(len(value)))
        into.add_items(islice(chain.from_iterable(value.items()), None if whole else _SAMPLE))

    def put_back(self, value: Any, copy: Any) -> None:
        value.clear()
        value.update(copy)


class _Set(_Mapping):
    def read(self, value: Any, into: Reading, whole: bool) -> None:
        into.add(str(len(value)))
        if whole:  # Sorted, since equal sets can differ in order.
            into.add_items(sorted(marshal.dumps(into.token(item), 2) for item in value))
            into.inner.sort(key=id)


class _Array(Kind):
    def size(self, value: Any) -> int:
        return int(value.size * _ITEM_BYTES if value.dtype.hasobject else value.nbytes)

    def read(self, value: Any, into: Reading, whole: bool) -> None:
        into.add(str(value.shape))
        into.add_array(value if whole else value.flat[:: value.size // _SAMPLE + 1])

    def put_back(self, value: Any, copy: Any) -> None:
        if value.dtype != copy.dtype:
            raise ValueError("its dtype was changed")
        if value.shape != copy.shape:
            value.resize(copy.shape)
        value[...] = copy


class _Pandas(Kind):
    def size(self, value: Any) -> int:
        dtypes = [value.dtype] if value.ndim == 1 else value.dtypes
        return len(value) * sum(
            _ITEM_BYTES if dtype.kind == "O" else getattr(dtype, "itemsize", 8) for dtype in dtypes
        )

    def read(self, value: Any, into: Reading, whole: bool) -> None:
        into.add(str(value.shape))
        rows = slice(None, None, 1 if whole else _step(value))
        self._read_index(value.index[rows], into)
        if value.ndim == 1:
            into.add_items(value.name if type(value.name) is tuple else [value.name])
        else:
            self._read_index(value.columns, into)
        for _, column in [("", value)] if value.ndim == 1 else value.items():
            self._read_column(column if whole else column.iloc[rows], into)

    def _read_index(self, index: Any, into: Reading) -> None:
        into.add_items(index.names)
        if type(index).__name__ == "RangeIndex":
            into.add(f"{index.start}:{index.stop}:{index.step}")
        else:
            for level in range(index.nlevels):
                self._read_column(index.get_level_values(level), into)

    def _read_column(self, column: Any, into: Reading) -> None:
        name = str(column.dtype)
        into.add(name)
        if name == "category":
            into.add(str(column.dtype.ordered))
            into.add_array(column.array.codes)
            self._read_index(column.dtype.categories, into)
        elif isinstance(column.dtype, sys.modules["numpy"].dtype) or name.startswith("str"):
            into.add_array(sys.modules["numpy"].asarray(column))
        else:
            hashes = sys.modules["pandas"].util.hash_pandas_object(column, index=False)
            into.add_array(hashes.to_numpy())

    def put_back(self, value: Any, copy: Any) -> None:
        type(value).__init__(value, copy)  # The one public way to replace all that it holds.
        value.attrs = copy.attrs


class _Polars(Kind):
    def size(self, value: Any) -> int:
        return int(value.estimated_size())

    def read(self, value: Any, into: Reading, whole: bool) -> None:
        frame = value.to_frame() if len(value.shape) == 1 else value
        into.add(f"{frame.shape}{frame.schema}")
        if any(str(dtype) == "Object" for dtype in frame.dtypes):
            raise TypeError("Hashing would call the objects' own code.")
        if frame.width:
            hashes = (frame if whole else frame.gather_every(_step(frame))).hash_rows()
            into.add(str(hashes.implode().hash().item()))

    def copy(self, value: Any) -> Any:
        return value.clone()

    def put_back(self, value: Any, copy: Any) -> None:
        type(value).__init__(value, *([copy.name] if len(copy.shape) == 1 else []), copy)


_BUILT_IN: dict[type, Kind] = {
    **dict.fromkeys([list, deque], Kind()),
    **dict.fromkeys([tuple, frozenset], _Frozen()),
    **dict.fromkeys([dict, defaultdict, OrderedDict, Counter], _Mapping()),
    set: _Set(),
    bytearray: _Bytes(),
}
_OF_LIBRARIES: dict[tuple[str, str], Kind] = {
    ("numpy", "ndarray"): _Array(),
    **{("pandas", name): _Pandas() for name in ("DataFrame", "Series")},
    **{("polars", name): _Polars() for name in ("DataFrame", "Series")},
}


def kind_of(value: object) -> Kind | None:
    cls = type(value)
    return _BUILT_IN.get(cls) or _OF_LIBRARIES.get((_library(cls), cls.__name__))


def is_immutable(value: object) -> bool:
    cls, numpy = type(value), sys.modules.get("numpy")
    library = _library(cls)
    return (
        cls in _PLAIN
        or cls.__name__ in _IMMUTABLE.get(library, ())
        or bool(numpy and library == "numpy" and issubclass(cls, numpy.generic))
    )


def _library(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _step(value: Any) -> int:
    return len(value) // _SAMPLE + 1
