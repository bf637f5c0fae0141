"""Tells which objects a frame's current expression works on, without running any of its code."""

import dis
import functools
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FrameType, MemberDescriptorType
from typing import Any, NamedTuple

_UNKNOWN = object()
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_NAMES = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF")


class Operand(NamedTuple):
    value: Any
    attribute: str | None = None
    """What the expression goes on to look up on it."""


def operands(frame: FrameType, *, with_arguments: bool) -> list[Operand]:
    """In `self.db.execute(sql)` they are `self`, `self.db` and its method, and then `sql`."""
    found: list[Operand] = []
    for step in _expression(frame.f_code, frame.f_lasti):
        if step.opname in _ATTRIBUTES and found:
            found[-1] = Operand(found[-1].value, step.argval)
            found.append(Operand(_attribute(found[-1].value, step.argval)))
        elif found and not with_arguments:
            break
        elif step.opname.startswith(_NAMES):
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            found += [Operand(_variable(frame, name)) for name in names]
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            found.append(Operand(step.argval))
        elif (step.opname == "BINARY_SUBSCR" or step.argrepr == "[]") and len(found) > 1:
            found.append(Operand(_item(found[-2].value, found[-1].value)))
        elif step.opname != "PUSH_NULL":
            found.append(Operand(_UNKNOWN))
    return found


def variables(frame: FrameType) -> Iterator[object]:
    """The values of the variables that the frame's code mentions anywhere."""
    code = frame.f_code
    for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars, *code.co_names):
        yield _variable(frame, name)


@functools.lru_cache(64)
def _expression(code: CodeType, offset: int) -> list[dis.Instruction]:
    """The instruction at `offset`, after those that computed its inputs."""
    steps = [
        (step, (at.lineno, at.col_offset or 0), (at.end_lineno or 0, at.end_col_offset or 0))
        for step in dis.get_instructions(code)
        if step.offset <= offset and step.opname != "EXTENDED_ARG"
        if (at := step.positions) and at.lineno
    ]
    taken: list[dis.Instruction] = []
    for step, start, end in reversed(steps):
        if not taken:
            first, last = start, end
        elif taken[-1].opname in _ATTRIBUTES:  # A method on a line of its own starts there.
            first = min(first, start)
        elif start < first or end > last:
            break
        taken.append(step)
    return taken[::-1]


def _variable(frame: FrameType, name: str) -> object:
    return frame.f_locals.get(name, frame.f_globals.get(name, _UNKNOWN))


def _attribute(value: object, name: str) -> object:
    found = inspect.getattr_static(value, name, _UNKNOWN)
    if type(found) is MemberDescriptorType:
        with suppress(AttributeError, TypeError):
            return found.__get__(value)
    return found


def _item(container: Any, key: object) -> object:
    if type(container) in (dict, list, tuple) and type(key) in (int, str):
        with suppress(LookupError, TypeError):
            return container[key]
    return _UNKNOWN
