"""Pickles a notebook's values, so that its functions and classes stay the notebook's.

cloudpickle alone gives a function a copy of its globals, which would go stale, and sends a class
back as a copy. The functions that load are named in stored results, so their names must stay.
"""

import dis
import functools
import hashlib
import marshal
import pickle
import sys
import types
import zlib
from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from typing import IO, Any

import cloudpickle

from . import PYTHON

Write = Callable[[memoryview], object]

_CHUNK = 8 << 20
_CACHED = type(functools.cache(len))
_FUNCTION_PARTS = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__")
_MORE_PARTS = ("__kwdefaults__", "__annotations__", "__dict__")
_METHODS = (types.FunctionType, staticmethod, classmethod, property)
_PLAIN = (int, float, str, tuple, list, dict, set)


def notebook() -> dict[str, Any]:
    """The variables of the notebook, the script or the job."""
    return vars(sys.modules["__main__"])


def is_definition(name: str, value: object) -> bool:
    """Whether it is a function or a class that the notebook made under this name."""
    is_code = type(value) in (types.FunctionType, _CACHED) or issubclass(type(value), type)
    return is_code and (value.__module__, getattr(value, "__qualname__", "")) == ("__main__", name)


def is_array(value: object) -> bool:
    kind = type(value)
    return kind.__module__ == "numpy" and kind.__name__ in ("ndarray", "memmap")


def codes_in(outermost: types.CodeType) -> Iterator[types.CodeType]:
    yield outermost
    for constant in outermost.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def globals_used(outermost: types.CodeType) -> set[str]:
    reading = ("LOAD_GLOBAL", "LOAD_NAME", "DELETE_NAME", "DELETE_GLOBAL")
    steps = (step for code in codes_in(outermost) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname in reading}


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """`known` has, by id, the definitions that the other side has too.

    `bases` are the ids of arrays that are sent anyway, so that their views can stay views.
    """

    def __init__(
        self, write: Write, known: Mapping[int, str] | None = None, bases: Container[int] = ()
    ) -> None:
        super().__init__(_Chunks(write), protocol=5)  # It passes large arrays on without a copy.
        self._known, self._bases = known or {}, bases
        self.names: set[str] = set()
        """The notebook's variables that its functions read, and the names of its definitions."""
        self.modules: set[str] = set()
        self.code: list[types.CodeType] = []

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.CodeType:
            return self.reduce_code(value)
        if kind is types.ModuleType:
            self.modules.add(value.__name__)
        elif kind in (types.FunctionType, _CACHED) or issubclass(kind, type):
            return self._reduce_definition(value)
        elif is_array(value) and id(value.base) in self._bases:
            offset = value.ctypes.data - value.base.ctypes.data
            arguments = value.shape, value.dtype, value.base, offset, value.strides
            return sys.modules["numpy"].ndarray, arguments
        return super().reducer_override(value)

    def reduce_code(self, code: types.CodeType) -> Any:
        return load_code, (PYTHON, marshal.dumps(code))

    def reduce_class(self, cls: type) -> Any:
        return super().reducer_override(cls)

    def _reduce_definition(self, value: Any) -> Any:
        name = getattr(value, "__qualname__", "")
        if id(value) in self._known:
            others = {key: each for key, each in self._known.items() if key != id(value)}
            Pickler((copy := BytesIO()).write, others).dump(value)
            return load_definition, (name, copy.getvalue())
        if is_definition(name, value) and notebook().get(name) is value:
            self.names.add(name)
        if getattr(value, "__globals__", None) is notebook():
            return self._reduce_function(value)
        if value.__module__ != "__main__":
            self.modules.add(str(value.__module__))
        elif type(value) is _CACHED:
            return load_cached, (value.__wrapped__, value.cache_parameters())
        elif isinstance(value, type):
            return self.reduce_class(value)
        return super().reducer_override(value)

    def _reduce_function(self, function: types.FunctionType) -> Any:
        """In two steps, since its closure may hold the function itself."""
        self.names |= globals_used(function.__code__)
        self.code.append(function.__code__)
        parts = {name: getattr(function, name) for name in (*_FUNCTION_PARTS, *_MORE_PARTS)}
        cells = dict(enumerate(function.__closure__ or ()))
        contents = {n: cell.cell_contents for n, cell in cells.items() if cell != types.CellType()}
        return load_function, (function.__code__,), (parts, contents), None, None, fill_function


class _Chunks:
    """So that a stop need not wait for a large array to be written."""

    def __init__(self, write: Write) -> None:
        self._write = write

    def write(self, data: Any) -> None:
        view = pickle.PickleBuffer(data).raw()
        for start in range(0, len(view), _CHUNK):
            self._write(view[start : start + _CHUNK])


class _Digester(Pickler):
    """Leaves out what differs from one kernel to the next. What it writes cannot be loaded."""

    def persistent_id(self, value: Any) -> object:
        if type(value) in (set, frozenset) and all(type(each) is str for each in value):
            return sorted(value)
        return None

    def reduce_code(self, code: types.CodeType) -> Any:
        return tuple, ((code.co_code, code.co_consts, code.co_names),)

    def reduce_class(self, cls: type) -> Any:
        members = {
            name: member
            for name, member in vars(cls).items()
            if isinstance(member, _METHODS) or (type(member) in _PLAIN and name[0] != "_")
        }
        return str, (cls.__qualname__,), (cls.__bases__, members)


def digest(value: object, watch: Write = len) -> str:
    """Tells whether a value has changed. `watch` sees the bytes, and may raise."""
    whole, checksums = hashlib.sha256(), []

    def add(chunk: memoryview) -> None:
        watch(chunk)
        if len(chunk) == _CHUNK:  # Part of a large array, for which speed counts.
            checksums.append(threads.submit(zlib.crc32, chunk))
        else:
            whole.update(chunk)

    with ThreadPoolExecutor(4) as threads:
        _Digester(add).dump(value)
    whole.update(b"".join(each.result().to_bytes(4) for each in checksums))
    return whole.hexdigest()[:32]


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """This module has another name on the other side."""
        is_ours = module.startswith("truffle_") and module.endswith("worker.pickling")
        return super().find_class(__name__ if is_ours else module, name)


def load(file: IO[bytes]) -> Any:
    return _Unpickler(file).load()


def load_code(python: str, data: bytes) -> Any:
    if python != PYTHON:  # It would crash the interpreter.
        raise pickle.UnpicklingError(f"it holds code for Python {python}")
    return marshal.loads(data)


def load_definition(name: str, copy: bytes) -> Any:
    own = notebook().get(name)
    return own if is_definition(name, own) else load(BytesIO(copy))


def load_cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def load_function(code: types.CodeType) -> types.FunctionType:
    cells = tuple(types.CellType() for _ in code.co_freevars)
    return types.FunctionType(code, notebook(), closure=cells)


def fill_function(
    function: types.FunctionType, state: tuple[dict[str, Any], dict[int, Any]]
) -> None:
    parts, contents = state
    for name, part in parts.items():
        setattr(function, name, part)
    for n, cell in enumerate(function.__closure__ or ()):
        if n in contents:
            cell.cell_contents = contents[n]
