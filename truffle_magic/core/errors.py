"""The error that users are shown, and advice that fits where they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_in_script: ContextVar[bool] = ContextVar("in_script", default=False)


class TruffleError(Exception):
    """A failure whose message is one line that names the cause and the way out.

    Raised by a tool, it becomes that call's result, and the turn goes on.
    """

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


@contextmanager
def advising_a_script() -> Iterator[None]:
    """For `Agent`, which no magic and no flag reaches, even in a notebook."""
    token = _in_script.set(True)
    try:
        yield
    finally:
        _in_script.reset(token)


def advice(*, cell: str, script: str) -> str:
    return script if _in_script.get() else cell


def setting(name: str) -> str:
    return advice(cell=f"Truffle.{name}", script=f"Agent's {name}")
