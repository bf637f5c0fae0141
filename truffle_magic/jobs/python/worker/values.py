"""Named values as pickle files. Values that share an object share a file, and so still share it."""

import os
import pickle
import types
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from . import draft_of, pickling
from .pickling import Pickler, Write

_NOT_WORTH_SHARING = (
    *(str, bytes, tuple, frozenset, pickle.PickleBuffer),
    *(types.ModuleType, types.CodeType, types.BuiltinFunctionType),
)


class Stored(TypedDict):
    file: str
    names: list[str]
    size: int


@dataclass
class Group:
    values: dict[str, Any]
    size: int
    objects: dict[int, object]
    """Held, so that no other object takes one of their ids."""


class Groups:
    def __init__(self, known: Mapping[int, str] | None = None, watch: Write = len) -> None:
        """`watch` sees all that is pickled or written, and may raise."""
        self._known, self._watch = known or {}, watch
        self._groups: list[Group] = []
        self.bases: set[int] = set()

    def add(self, name: str, value: object) -> Pickler:
        """Raises if it cannot be pickled. The pickler tells what else the value needs."""
        group = Group({name: value}, 0, {})

        def count(chunk: memoryview) -> None:
            self._watch(chunk)
            group.size += len(chunk)

        (pickler := Pickler(count, self._known, self.bases)).dump(value)
        met = pickler.memo.copy().items()
        group.objects = {key: each for key, (_, each) in met if self._is_worth_sharing(each)}
        for other in self._groups[:]:
            if not group.objects.keys().isdisjoint(other.objects.keys()):
                self._groups.remove(other)
                values, objects = other.values | group.values, other.objects | group.objects
                group = Group(values, other.size + group.size, objects)
        self._groups.append(group)
        return pickler

    def holds(self, value: object) -> bool:
        return any(id(value) in group.objects for group in self._groups)

    def smallest_first(self) -> list[Group]:
        return sorted(self._groups, key=lambda group: group.size)

    def write(self, group: Group, path: str, *, durable: bool = False) -> Stored:
        """The file appears whole, or not at all."""
        try:
            with open(draft_of(path), "wb") as file:

                def write(chunk: memoryview) -> None:
                    self._watch(chunk)
                    file.write(chunk)

                Pickler(write, self._known, self.bases).dump(group.values)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft_of(path), path)
        finally:
            with suppress(OSError):
                os.remove(draft_of(path))
        return stored(path, group)

    def _is_worth_sharing(self, value: Any) -> bool:
        kind = type(value)
        if kind is types.FunctionType or issubclass(kind, type):
            return value.__module__ == "__main__" and id(value) not in self._known
        return not (issubclass(kind, _NOT_WORTH_SHARING) or kind.__module__ == "numpy.dtypes")


def stored(path: str, group: Group) -> Stored:
    return Stored(file=os.path.basename(path), names=[*group.values], size=os.path.getsize(path))


def read(folder: str, files: Iterable[Stored]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and for each that could not be loaded, why."""
    values: dict[str, Any] = {}
    lost: dict[str, str] = {}
    for each in files:
        try:
            with open(os.path.join(folder, os.path.basename(each["file"])), "rb") as file:
                if os.fstat(file.fileno()).st_size != each["size"]:
                    raise EOFError("its file is not whole")
                values |= pickling.load(file)
        except Exception as error:  # Loading runs the code of any library.
            lost |= dict.fromkeys(each["names"], reason(error))
    return values, lost


def reason(error: BaseException) -> str:
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__)[:200]
