"""What Python is left with when a job has ended."""

from dataclasses import dataclass

from truffle_magic.core.text import shorten


@dataclass(frozen=True, repr=False)
class ShellResult:
    output: str
    """Both streams, in the order of their writing."""
    status: int
    stopped: bool
    timed_out: bool
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    """Whether the middle of the output is missing, for its size."""

    def __repr__(self) -> str:
        cut = ", truncated=True" if self.truncated else ""
        return (
            f"ShellResult(output={shorten(self.output, 1_000)!r}, status={self.status}, "
            f"stopped={self.stopped}, timed_out={self.timed_out}{cut})"
        )
