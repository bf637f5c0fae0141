"""What a command offers, whether it ends with this process or is kept."""

import asyncio
from typing import Protocol

import anyio

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Work
from truffle_magic.process.exit import Exit
from truffle_magic.process.output import Tail
from truffle_magic.process.prompts import Prompt
from truffle_magic.process.usage import TreeUsage


class Running(Work, Protocol):
    """All of it is safe in any thread. No text is masked."""

    exit: Exit | None
    ended: Milestone
    """Reached once `exit` is set."""
    gone: Milestone
    """What it left running has ended too, but for what detached on purpose."""
    started: float
    """By `time.time`."""
    grace: float

    @property
    def pid(self) -> int:
        """Of the process at the top of its tree."""

    @property
    def status(self) -> str:
        """How it stands on another machine, such as "queued: Resources". Here it is empty."""

    @property
    def elapsed(self) -> float:
        """Seconds, frozen at its end."""

    @property
    def log_path(self) -> str | None:
        """The file with the output, which ends with the exit status. None if there is none."""

    @property
    def size(self) -> int:
        """Bytes of output so far."""

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for each thing that went wrong around the command."""

    @property
    def truncated(self) -> bool:
        """Whether the middle of `output()` was cut."""

    @property
    def wanted_input(self) -> bool:
        """It has ended, and seems to have asked a question that nobody could answer."""

    def tail(self, max_lines: int, max_bytes: int) -> Tail:
        """The end of the output as a terminal would show it."""

    def output(self) -> str:
        """The output as plain text, within the limits of the private file even if `log` is set."""

    def stdout(self) -> str:
        """Without `apart`, and under `tty`, this is all of `output()`."""

    def stderr(self) -> str: ...

    def usage(self) -> TreeUsage | None:
        """None until it is known, and after the end."""

    def prompt(self) -> Prompt:
        """What it asks. Without `stdin`, and after the end, it is never waiting."""

    def send_line(self, text: str) -> None:
        """Type a line. Raises `TruffleError` if it has no `stdin`, or has ended."""

    def discard_log(self) -> None:
        """Remove the private file. A `log` that was asked for stays, as does a kept job's."""

    async def wait(self) -> Exit:
        """Return once the command has ended, also after an abort.

        A cancel scope does not cut this short. Cancelling the asyncio task stops the command and
        waits for that; cancelling it again kills it. To only look on, await `ended.wait()`.
        """
        cancelled: asyncio.CancelledError | None = None
        while self.exit is None:
            try:
                with anyio.CancelScope(shield=True):
                    await self.ended.wait()
            except asyncio.CancelledError as error:
                self.end(0 if cancelled else self.grace)
                cancelled = error
        if cancelled:
            raise cancelled
        return self.exit

    async def settle(self) -> None:
        await self.gone.wait()

    def join(self) -> Exit:
        """Block until the command has ended."""
        self.ended.join()
        assert self.exit is not None
        return self.exit
