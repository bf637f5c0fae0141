"""What a job is asked to do, by a cell's flags or by `shell`'s keywords."""

import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.limits import Limits


@dataclass(frozen=True, kw_only=True)
class Request:
    script: str
    limits: Limits = field(default_factory=Limits)
    on: str | None = None
    timeout: float | None = None
    cwd: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    log: str | None = None
    tty: bool = False
    stdin: bool = False
    bg: bool = False
    no_raise: bool = False
    slots: int | None = None
    keep: str | None = None
    agents: str | None = None
    """If an agent starts it, its name. An agent may stop only such a job."""
    wants_result: bool = False
    cell_id: str | None = None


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
