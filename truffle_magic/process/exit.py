"""How a command ended."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Exit:
    status: int
    """As a shell gives it: 128 + N for signal N."""
    stopped: bool = False
    """By the signal, even if the shell then exited with 0."""
    timed_out: bool = False
