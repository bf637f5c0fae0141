"""One bash script: its output as it comes, and an end that leaves nothing behind."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from typing import Protocol

import anyio

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Waiting, Work
from truffle_magic.process import backends, prompts
from truffle_magic.process.exit import Exit
from truffle_magic.process.logs import PrivateLog, users_log
from truffle_magic.process.orphans import new_record
from truffle_magic.process.output import Screen, Tail, plain_text
from truffle_magic.process.prompts import Prompt
from truffle_magic.process.spec import CommandSpec, cannot_start
from truffle_magic.process.usage import Meter, TreeUsage

if sys.platform == "win32":
    from truffle_magic.process.windows import Supervised
else:
    from truffle_magic.process.supervised import Supervised


class Running(Work, Protocol):
    """What a command offers, plain or kept. All of it is safe in any thread. No text is masked."""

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

    def latest(self, start: int, most: int) -> tuple[int, bytes]:
        """Bytes from the log's end, with their offset, which is later if `start` has been cut."""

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


class Command(Running):
    """Starts at once, and runs on a thread of its own, so it needs no event loop.

    It is `Work` for a scope to end. A `job_name` names its private log, and makes it a job: if
    this process dies, it gets all its grace, and `orphan_records` tells how it ended.

    `on_output` is called on the command's thread with each piece of output, as raw bytes: all of
    it, and under `apart` what of it is standard output and standard error.
    """

    def __init__(
        self,
        spec: CommandSpec,
        *,
        job_name: str | None = None,
        on_output: Callable[[bytes, bytes, bytes], object] | None = None,
    ) -> None:
        self._spec = spec = backends.prepare(spec)
        limits = spec.limits
        self.exit: Exit | None = None
        self.ended, self.gone = Milestone(), Milestone()
        self.started, self.grace = time.time(), limits.grace
        self._finished: float | None = None
        self._on_output, self._size = on_output, 0
        self._screen = Screen(limits)
        self._all = users_log(spec.log, limits) if spec.log else PrivateLog(limits, job_name)
        is_server = spec.launch and spec.launch.requests is not None
        self._apart = [PrivateLog(limits) for _ in range(2)] if spec.apart and not is_server else []
        record = new_record(job_name, spec, self._all.path, self.started) if job_name else ""
        try:
            self._tree = Supervised(spec, record)
        except OSError as error:
            for log in (self._all, *self._apart):
                log.finish()
            self.discard_log()
            raise cannot_start(error) from None
        self._meter: Meter | None = None if spec.on else Meter(self.pid, self.started)
        threading.Thread(target=self._run, name="truffle-command", daemon=True).start()

    @property
    def pid(self) -> int:
        return self._tree.pid

    @property
    def status(self) -> str:
        return self._tree.status

    @property
    def elapsed(self) -> float:
        return max(0.0, (self._finished or time.time()) - self.started)

    @property
    def log_path(self) -> str | None:
        return self._all.path

    @property
    def size(self) -> int:
        return self._all.size if self.exit else self._size

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._all.notes, *self._tree.notes)

    @property
    def truncated(self) -> bool:
        return self._all.truncated

    @property
    def wanted_input(self) -> bool:
        if self.exit is None or self._tree.keyboard or self._spec.on:
            return False
        return prompts.went_unanswered(self._spec.script, self._all.end(prompts.END_BYTES))

    @property
    def waiting(self) -> Waiting | None:
        return None if self.exit else self._tree.waiting

    def tail(self, max_lines: int, max_bytes: int) -> Tail:
        return self._screen.tail(max_lines, max_bytes)

    def latest(self, start: int, most: int) -> tuple[int, bytes]:
        return self._all.since(start, most)

    def output(self) -> str:
        return plain_text(self._all.whole())

    def stdout(self) -> str:
        return plain_text(self._apart[0].whole()) if self._apart else self.output()

    def stderr(self) -> str:
        return plain_text(self._apart[1].whole()) if self._apart else ""

    def usage(self) -> TreeUsage | None:
        return meter.read() if (meter := self._meter) else None

    def prompt(self) -> Prompt:
        keyboard = self._tree.keyboard
        return keyboard.prompt(self._last_line) if keyboard else Prompt()

    def send_line(self, text: str) -> None:
        keyboard = self._tree.keyboard
        line = prompts.as_typed(text, has_terminal=bool(keyboard))
        assert keyboard
        keyboard.type(line, self._last_line())

    def discard_log(self) -> None:
        for log in (self._all, *self._apart):
            if isinstance(log, PrivateLog):
                log.discard()

    def end(self, grace: float) -> None:
        """Once it has finished, this ends what it left running, unless that detached on purpose."""
        self._tree.end(grace)

    def _last_line(self) -> str:
        return prompts.last_line(self._all.end(prompts.END_BYTES))

    def _write(self, data: bytes, out: bytes = b"", err: bytes = b"") -> None:
        self._all.write(data)
        for log, part in zip(self._apart, (out, err), strict=False):
            log.write(part)
        self._screen.write(data)
        self._size = self._all.size  # Last, since a view looks again only when this changes.
        if self._on_output:
            self._on_output(data, out, err)

    def _run(self) -> None:
        ending = Exit(status=1)
        try:
            ending = self._tree.pump(self._write)
        finally:
            self._finished, self._meter = time.time(), None
            self._all.finish(ending.footer)
            for log in self._apart:
                log.finish()
            self.exit = ending
            self.ended.reach()
        self._tree.release(self.gone.reach)
