"""What a command needs from a platform."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from truffle_magic.core.work import Waiting


@dataclass(frozen=True)
class Exit:
    status: int
    """As a shell gives it: 128 + N for signal N."""
    stopped: bool = False
    """By the signal, even if the shell then exited with 0."""
    timed_out: bool = False


class Tree(Protocol):
    """A running shell and all that it starts."""

    waiting: Waiting | None
    notes: tuple[str, ...]

    def end(self, grace: float) -> None:
        """As for any `Work`. Once the shell has exited, this ends what it left behind."""

    def pump(self, write: Callable[[bytes], object]) -> Exit:
        """Pass on the output until the shell has exited or, after a stop, the tree is gone."""

    def release(self, on_swept: Callable[[], object]) -> None:
        """Stay with the background processes of a command that has ended, which `end` still ends.

        Calls `on_swept` once none is left but those that detached on purpose.
        """
