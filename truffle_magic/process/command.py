"""One bash script: its output as it comes, and an end that leaves nothing behind."""

import asyncio
import errno
import sys
import threading
from collections.abc import Mapping, Sequence

import anyio

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Waiting
from truffle_magic.process.exit import Exit
from truffle_magic.process.launch import Launch, prepare
from truffle_magic.process.logfile import LogFile
from truffle_magic.process.output import Output, Tail

if sys.platform == "win32":
    from truffle_magic.process.windows import JobTree as PlatformTree
else:
    from truffle_magic.process.kept import KeptTree as PlatformTree


class Command:
    """Starts at once, and runs on a thread of its own, so it needs no event loop.

    It is `Work` for a scope to end. Reaching `timeout` ends the tree in the same way, with
    ``limits.grace`` seconds for a process that handles SIGINT. `args` become ``$1`` and so on.
    All output goes to `log` if that is given, and otherwise to a capped private file.
    A `Launch` in place of the script runs a program just as it says, without bash.
    """

    def __init__(
        self,
        script: str | Launch,
        *,
        timeout: float | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] = {},
        args: Sequence[str] = (),
        log: str | None = None,
        tty: bool = False,
        limits: Limits = Limits(),  # noqa: B008 (it is frozen)
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise TruffleError(f"The timeout is {timeout}. Give seconds above 0, or leave it out.")
        if not limits.grace >= 0:
            raise TruffleError(f"The grace period is {limits.grace}. Give 0 or more seconds.")
        launch = script if isinstance(script, Launch) else prepare(script, args, cwd, env)
        self.exit: Exit | None = None
        self.ended = Milestone()
        """Reached on the command's thread, once `exit` is set."""
        self.gone = Milestone()
        """What it left running has ended too, but for what detached on purpose."""
        self._grace = limits.grace
        self._log = LogFile(log)
        self._output = Output(self._log, limits)
        try:
            self._tree = PlatformTree(launch, grace=limits.grace, timeout=timeout, tty=tty)
        except OSError as error:
            self._log.finish()
            self._log.discard()
            raise _cannot_start(error) from None
        self.pid = self._tree.pid
        """Of the process at the top of its tree."""
        threading.Thread(target=self._run, name="truffle-command", daemon=True).start()

    @property
    def log_path(self) -> str | None:
        """The file with the output, which ends with the exit status. None if there is none."""
        return self._log.path

    @property
    def size(self) -> int:
        """Bytes of output so far."""
        return self._output.size

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for each thing that went wrong around the command."""
        binary = "The output holds binary data, which is not shown. Redirect it to a file."
        return (*self._log.notes, *self._tree.notes, *[binary] * self._output.binary)

    @property
    def waiting(self) -> Waiting | None:
        return None if self.exit else self._tree.waiting

    def tail(self, max_lines: int, max_bytes: int) -> Tail:
        """The end of the output as a terminal would show it. Safe in any thread."""
        return self._output.tail(max_lines, max_bytes)

    def output(self) -> str:
        """The output as plain text, within the limits of the private file even if `log` is set."""
        return self._output.text()

    def discard_log(self) -> None:
        """Remove the private file. A `log` that was asked for stays."""
        self._log.discard()

    async def wait(self) -> Exit:
        """Return once the command has ended, also after an abort.

        A cancel scope does not cut this short. Cancelling the asyncio task stops the command and
        waits for that; cancelling it again kills it.
        """
        cancelled: asyncio.CancelledError | None = None
        while self.exit is None:
            try:
                with anyio.CancelScope(shield=True):
                    await self.ended.wait()
            except asyncio.CancelledError as error:
                self.end(0 if cancelled else self._grace)
                cancelled = error
        if cancelled:
            raise cancelled
        return self.exit

    def end(self, grace: float) -> None:
        """Once it has finished, this ends what it left running, unless that detached on purpose."""
        self._tree.end(grace)

    async def settle(self) -> None:
        await self.gone.wait()

    def join(self) -> Exit:
        """Block until the command has ended."""
        self.ended.join()
        assert self.exit is not None
        return self.exit

    def _run(self) -> None:
        ending = Exit(status=1)
        try:
            ending = self._tree.pump(self._output.write)
        finally:
            self._output.finish(_footer(ending))
            self.exit = ending
            self.ended.reach()
        self._tree.release(self.gone.reach)


def _footer(ending: Exit) -> str:
    cause = "[interrupted] " if ending.stopped else "[timed out] " if ending.timed_out else ""
    return f"{cause}[exit status {ending.status}]"


def _cannot_start(error: OSError) -> TruffleError:
    if error.errno == errno.E2BIG:
        return TruffleError("An argument or variable is too large to pass. Put it in a file.")
    where = f" ({error.filename})" if error.filename else ""
    return TruffleError(f"Cannot start the command: {error.strerror}{where}. Fix that and retry.")
