"""The one signal that a stop travels on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

import anyio

from truffle_magic.core.milestone import Milestone


class Aborted(BaseException):
    """The work was stopped. Like a cancellation, it passes through ``except Exception``."""

    def __init__(self, reason: object = None) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return "Operation aborted"

    def _render_traceback_(self) -> list[str]:
        # IPython takes seconds to format a deep async traceback, and a stop needs none.
        return [f"Aborted: {self}"]


class AbortSignal:
    """Says, once and for good, that some work should stop.

    Async code awaits `wait`, code in a thread polls `raise_if_aborted`, and anything else
    registers with `on_abort`.
    """

    def __init__(self) -> None:
        self._state: dict[str, object] = {}
        self._milestone = Milestone()
        self._leave_parent: Callable[[], object] = lambda: None

    @property
    def aborted(self) -> bool:
        return bool(self._state)

    @property
    def reason(self) -> object:
        """What the first call of `abort` was given."""
        return self._state.get("reason")

    def abort(self, reason: object = None) -> None:
        """Abort, and run the callbacks. Idempotent, and safe in any thread or signal handler."""
        self._state.setdefault("reason", reason)
        self._leave_parent()
        self._milestone.reach()

    def raise_if_aborted(self) -> None:
        if self._state:
            raise Aborted(self.reason)

    def on_abort(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Call `callback` once on abort, or now if that is past. Returns a function that unhooks.

        The callback runs wherever `abort` was called, so it must not block.
        """
        return self._milestone.then(callback)

    async def wait(self) -> None:
        """Return once the signal is aborted."""
        await self._milestone.wait()

    def child(self) -> AbortSignal:
        """A signal that aborts with this one, never the reverse. Use `with` to unhook it after."""
        child = AbortSignal()
        child._leave_parent = self.on_abort(lambda: child.abort(self.reason))
        return child

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._leave_parent()


def call_soon_on_abort(
    signal: AbortSignal, callback: Callable[[], object]
) -> AbstractContextManager[None]:
    """Within the block, an abort from anywhere wakes this event loop and runs `callback` on it."""
    return signal._milestone.calling_soon(callback)


@contextmanager
def cancel_on_abort(signal: AbortSignal) -> Iterator[None]:
    """A cancel scope tied to `signal`: an abort cancels the block, which raises `Aborted`."""
    signal.raise_if_aborted()
    with anyio.CancelScope() as scope, call_soon_on_abort(signal, scope.cancel):
        yield
    signal.raise_if_aborted()
