"""Walks through a value, to tell later whether it has changed in place."""

import dis
import functools
import gc
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from truffle_magic.undo.kinds import Kind, Reading, is_immutable, kind_of

MAX_BYTES = 256 * 2**20
"""How much a turn copies, and how much undo holds for the turns before the latest."""
_EFFORT_OF_A_PART = 4_096
"""Counted as bytes, so that the cap also bounds the time spent on many small containers."""
_MIN_PARTS = 100


@dataclass(eq=False)
class Part:
    """One container, array or frame, as it was. Those inside it are parts of their own."""

    value: Any
    kind: Kind
    size: int
    whole: bool
    digest: int
    copy: Any = None

    def has_changed(self) -> bool:
        reading = _read(self.value, self.kind, self.whole)
        return reading is None or reading.digest != self.digest


@dataclass
class Survey:
    parts: list[Part] = field(default_factory=list)
    complete: bool = True
    """False if a change could go unseen: the value is too large, or of an unknown kind."""
    effort: int = 0
    functions: list[types.FunctionType] = field(default_factory=list)
    """Those of the notebook."""

    @property
    def digest(self) -> int:
        return hash(tuple(part.digest for part in self.parts))


def survey(roots: Iterable[object], allowance: int, known: dict[int, Part] | None = None) -> Survey:
    """Reads `allowance` bytes whole, and samples the rest. `known` parts are not read again."""
    found, waiting, seen = Survey(), list(roots), {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen or is_immutable(value):
            continue
        seen[id(value)] = value
        if found.effort > allowance and len(seen) > _MIN_PARTS:
            found.complete = False
            break
        if not (kind := kind_of(value)):
            waiting += _inside(value, found)
            continue
        size = kind.size(value)
        earlier = (known or {}).get(id(value))
        whole = earlier.whole if earlier else found.effort + size <= allowance
        if reading := _read(value, kind, whole):
            found.parts.append(earlier or Part(value, kind, size, whole, reading.digest))
            waiting += reading.inner
        found.complete &= whole and reading is not None
        if not earlier:
            found.effort += _EFFORT_OF_A_PART + (size if whole else 0)
    return found


def through_functions(reads: Iterable[str], names: dict[str, Any]) -> tuple[set[str], set[str]]:
    """`reads` and all that they load by way of the notebook's functions; and what those store."""
    loads, stores = set(reads), set[str]()
    waiting = list(loads)
    while waiting:
        value = names.get(waiting.pop())
        if callable(value):
            for function in survey([value], 0).functions:
                stores.update(globals_of(function.__code__, "STORE"))
                new = set(globals_of(function.__code__, "LOAD")) - loads
                waiting += new
                loads |= new
    return loads, stores


def globals_of(outermost: types.CodeType, operation: str) -> Iterator[str]:
    """The names that it loads or stores: `operation` is ``LOAD`` or ``STORE``."""
    waiting = [outermost]
    while waiting:
        code = waiting.pop()
        waiting += [each for each in code.co_consts if isinstance(each, types.CodeType)]
        for step in dis.get_instructions(code):
            if step.opname == f"{operation}_GLOBAL":
                yield step.argval


def _read(value: object, kind: Kind, whole: bool) -> Reading | None:
    reading = Reading()
    try:
        kind.read(value, reading, whole)
    except Exception:  # A dtype that its own library cannot hash must not fail the call.
        return None
    return reading


def _inside(value: Any, found: Survey) -> list[object]:
    """What a value that is no container leads to. Libraries' code is taken not to change."""
    cls = type(value)
    if cls is types.FunctionType:
        if value.__module__ == "__main__":
            found.functions.append(value)
            return [value.__defaults__, value.__closure__, value.__dict__.get("__wrapped__")]
        return [value.__dict__.get("__wrapped__")]
    if cls is types.CellType:
        return gc.get_referents(value)  # Its content, if it has any.
    if cls in (types.MethodType, types.BuiltinMethodType):
        return [value.__self__]
    if cls is functools.partial:
        return [value.func, value.args, value.keywords]
    if cls in (staticmethod, classmethod, property):
        return [value.fget, value.fset] if cls is property else [value.__func__]
    if issubclass(cls, type):
        own = [vars(base) for base in value.__mro__ if base.__module__ == "__main__"]
        return [
            member
            for members in own
            for name, member in members.items()
            if type(member) is types.FunctionType or not name.startswith("_")
        ]
    if cls is types.SimpleNamespace or cls.__module__ == "__main__":
        bases = cls.__mro__[:-1]
        found.complete &= cls is types.SimpleNamespace or all(
            base.__module__ == "__main__" and "__slots__" not in vars(base) for base in bases
        )
        slot = next((vars(base)["__dict__"] for base in bases if "__dict__" in vars(base)), None)
        if type(slot) in (types.GetSetDescriptorType, types.MemberDescriptorType):
            return [cls, object.__getattribute__(value, "__dict__")]
    found.complete &= issubclass(cls, types.ModuleType)
    return []
