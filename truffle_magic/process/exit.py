"""How a command ended."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Exit:
    status: int
    """As a shell gives it: 128 + N for signal N."""
    stopped: bool = False
    """By the signal, even if the shell then exited with 0."""
    timed_out: bool = False
    lost: bool = False
    """Nobody saw how a kept job ended, as after a reboot. Then `status` is 255."""

    @property
    def footer(self) -> str:
        """The last line of its log."""
        cause = "[interrupted] " if self.stopped else "[timed out] " if self.timed_out else ""
        return "[lost]" if self.lost else f"{cause}[exit status {self.status}]"

    def __str__(self) -> str:
        cause = "stopped, " if self.stopped else "timed out, " if self.timed_out else ""
        return "lost" if self.lost else f"{cause}exit status {self.status}"


LOST = Exit(255, lost=True)
