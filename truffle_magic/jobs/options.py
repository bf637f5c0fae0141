"""A job's options as the user writes them: a cell's flags, or `shell`'s keywords."""

import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

from truffle_magic.core.errors import TruffleError, advice


def option(name: str, value: object = None) -> str:
    """An option as the user would write it: as a flag, or as a keyword."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return advice(cell=flag, script=name)
    return advice(cell=flag if value is True else f"{flag} {value}", script=f"{name}={value}")


def is_passable(value: object) -> bool:
    return isinstance(value, str | numbers.Number | os.PathLike)


def as_text(value: Any, what: str) -> str:
    if not is_passable(value):
        raise TruffleError(
            f"{what}: a {type(value).__name__} cannot be passed. Give a string, number or path."
        )
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def variables(names: Iterable[str], namespace: Mapping[str, Any]) -> dict[str, str]:
    passed = {}
    for name in names:
        what = option("var", name)
        if name not in namespace:
            raise TruffleError(f"{what}: there is no such variable. Run the cell that makes it.")
        passed[name] = as_text(namespace[name], what)
    return passed


def check_names(out: str | None, handle: str | None) -> None:
    if out and out == handle:
        raise TruffleError(f"{option('out')} and {option('job')} both name {out}. Rename one.")


def as_number(name: str, value: Any, *, zero: bool = False, whole: bool = False) -> float:
    kind = numbers.Integral if whole else numbers.Real
    if not isinstance(value, kind) or not (0 < float(value) < 1e9 or (zero and float(value) == 0)):
        what = "a whole number" if whole else "a number"
        what += " of 0 or more" if zero else " above 0"
        raise TruffleError(f"{name} is {value!r}. Give {what}, or leave it out.")
    return float(value)
