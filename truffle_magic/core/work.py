"""What a stop needs from anything that can outlast an `await`, such as a process tree."""

import math
import time
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Waiting:
    """What a gentle stop is waiting for."""

    names: tuple[str, ...]
    deadline: float | None = None
    """When they are killed, by `time.monotonic`. None if nothing can hurry them."""

    def __str__(self) -> str:
        left = math.inf if self.deadline is None else max(0.0, self.deadline - time.monotonic())
        countdown = f" ({math.ceil(left)} s)" if math.isfinite(left) else ""
        return f"Waiting for {', '.join(self.names)}{countdown}"


class Work(Protocol):
    @property
    def waiting(self) -> Waiting | None: ...

    def end(self, grace: float) -> None:
        """Begin to end: gently, and by force after `grace` seconds. A later call can shorten that.

        It never blocks, and is safe in any thread and in a signal handler.
        """

    async def settle(self) -> None:
        """After `end`, return once it is gone."""
