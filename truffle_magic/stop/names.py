"""Words for what still runs after a stop."""

import functools
from contextvars import Context

_MOST_NAMED = 5


def innermost(function: object) -> object:
    """Without the wrappers of `functools.partial` and `asyncio.to_thread`."""
    while type(function) is functools.partial:
        runs_in_context = type(getattr(function.func, "__self__", None)) is Context
        function = function.args[0] if runs_in_context and function.args else function.func
    return function


def name_of(function: object) -> str:
    function = innermost(function)
    return str(getattr(function, "__name__", type(function).__name__))


def still_running(kinds: dict[str, list[str]]) -> list[str]:
    """One note, if any of the kinds has a name."""
    parts = [_counted(kind, names) for kind, names in kinds.items() if names]
    return [f"Still running after the stop: {'; '.join(parts)}."] if parts else []


def _counted(kind: str, names: list[str]) -> str:
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(distinct[:_MOST_NAMED] + ["…"] * (len(distinct) > _MOST_NAMED))
    return f"{kind} {listed}" if len(names) == 1 else f"{len(names)} {kind}s ({listed})"
