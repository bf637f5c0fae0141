"""How a command ended."""

from dataclasses import dataclass

UNKNOWN = "unknown"
"""Begins the status of a job whose scheduler does not answer. Lists show it even in a stop."""


@dataclass(frozen=True)
class Exit:
    status: int
    """As a shell gives it: 128 + N for signal N."""
    stopped: bool = False
    """By the signal, even if the shell then exited with 0."""
    timed_out: bool = False
    lost: bool = False
    """Nobody saw how a kept job ended, as after a reboot. Then `status` is 255."""
    unknown: bool = False
    """It was given up while its scheduler did not answer, so it may not have ended at all."""
    reason: str = ""
    """How it ended on another machine, in a few words, such as "out of memory"."""
    problem: str = ""
    """Why it could not start on another machine, as one line with the way out."""

    @property
    def footer(self) -> str:
        """The last line of its log."""
        cause = "[interrupted] " if self.stopped else "[timed out] " if self.timed_out else ""
        if words := self.problem or self.reason:
            cause += f"[{words}] "
        if self.unknown:
            return f"{cause}[{UNKNOWN}]"
        return "[lost]" if self.lost else f"{cause}[exit status {self.status}]"

    def __str__(self) -> str:
        if self.problem:
            return "could not start"
        if self.unknown:
            return UNKNOWN
        cause = "stopped, " if self.stopped else "timed out, " if self.timed_out else ""
        cause += f"{self.reason}, " if self.reason else ""
        return "lost" if self.lost else f"{cause}exit status {self.status}"


LOST = Exit(255, lost=True)
INTERRUPTED = Exit(130, stopped=True)
"""A stop came before it had a status of its own."""
OUT_OF_REACH = Exit(255, reason="out of reach")
SIGNALLED = "The command was ended by a signal from outside the notebook."
