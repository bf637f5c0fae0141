"""One bash script: its output as it comes, and an end that leaves nothing behind."""

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from truffle_magic.core.limits import Limits
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Waiting
from truffle_magic.process import prompts
from truffle_magic.process.exit import Exit
from truffle_magic.process.former import will
from truffle_magic.process.launch import Launch, cannot_start, check_times, prepare
from truffle_magic.process.logfile import LogFile
from truffle_magic.process.output import Screen, Tail
from truffle_magic.process.prompts import Prompt
from truffle_magic.process.running import Running
from truffle_magic.process.stream import Stream
from truffle_magic.process.usage import Meter, TreeUsage

if sys.platform == "win32":
    from truffle_magic.process.windows import JobTree as PlatformTree
else:
    from truffle_magic.process.places.tree import PlacedTree
    from truffle_magic.process.watched import WatchedTree as PlatformTree


class Command(Running):
    """Starts at once, and runs on a thread of its own, so it needs no event loop.

    It is `Work` for a scope to end. Reaching `timeout` ends the tree in the same way, with
    ``limits.grace`` seconds for a process that handles SIGINT. `args` become ``$1`` and so on.
    All output goes to `log` if that is given, and otherwise to a capped private file.
    A `Launch` in place of the script runs a program just as it says, without bash.

    `stdin` gives it a terminal to read from. `apart` also keeps each stream by itself, which slows
    a flood of output. A `log_name` names the private file, and makes the command a job: if this
    process dies, it gets all its grace, and `former_jobs` tells how it ended.

    `on_output` is called on the command's thread with each piece of output, as raw bytes: all of
    it, and under `apart` what of it is standard output and standard error.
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
        log_name: str | None = None,
        tty: bool = False,
        stdin: bool = False,
        apart: bool = False,
        limits: Limits = Limits(),  # noqa: B008 (it is frozen)
        on_output: Callable[[bytes, bytes, bytes], object] | None = None,
    ) -> None:
        check_times(timeout, limits.grace)
        launch = (
            script if isinstance(script, Launch) else prepare(script, args, cwd, env, stdin=stdin)
        )
        apart = apart and not tty
        self.exit: Exit | None = None
        self.ended, self.gone = Milestone(), Milestone()
        self.started, self.grace = time.time(), limits.grace
        self._finished: float | None = None
        self._script, self._away, self._on_output = launch.script, launch.away, on_output
        self._screen = Screen(limits)
        self._all = Stream(LogFile(log, name=log_name), limits)
        try:
            grace = limits.grace
            self._tree = (
                PlacedTree(launch, grace=grace, timeout=timeout, tty=tty, apart=apart)
                if launch.away
                else PlatformTree(
                    launch, grace=grace, timeout=timeout, tty=tty, stdin=stdin, apart=apart
                )
            )
        except OSError as error:
            self._all.finish()
            self._all.log.discard()
            raise cannot_start(error) from None
        # The rest is done while the keeper starts, which takes far longer.
        if log_name:
            self._tree.bequeath(will(log_name, launch, self._all.log, limits, self.started))
        self._apart = [Stream(LogFile(None), limits) for _ in range(2 * apart)]
        self._meter: Meter | None = None if launch.away else Meter(self.pid, self.started)
        threading.Thread(target=self._run, name="truffle-command", daemon=True).start()

    @property
    def pid(self) -> int:
        return self._tree.pid

    @property
    def status(self) -> str:
        return getattr(self._tree, "status", "")

    @property
    def elapsed(self) -> float:
        return max(0.0, (self._finished or time.time()) - self.started)

    @property
    def log_path(self) -> str | None:
        return self._all.log.path

    @property
    def size(self) -> int:
        return self._all.size

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self._all.notes, *self._tree.notes)

    @property
    def truncated(self) -> bool:
        return self._all.truncated

    @property
    def wanted_input(self) -> bool:
        if self.exit is None or self._tree.keyboard or self._away:
            return False
        return prompts.went_unanswered(os.fsdecode(self._script), self._all.end(prompts.END_BYTES))

    @property
    def waiting(self) -> Waiting | None:
        return None if self.exit else self._tree.waiting

    def tail(self, max_lines: int, max_bytes: int) -> Tail:
        return self._screen.tail(max_lines, max_bytes)

    def output(self) -> str:
        return self._all.text()

    def stdout(self) -> str:
        return self._apart[0].text() if self._apart else self.output()

    def stderr(self) -> str:
        return self._apart[1].text() if self._apart else ""

    def usage(self) -> TreeUsage | None:
        return meter.read() if (meter := self._meter) else None

    def prompt(self) -> Prompt:
        keyboard = self._tree.keyboard
        return keyboard.prompt(self._last_line) if keyboard else Prompt()

    def send_line(self, text: str) -> None:
        line = prompts.as_typed(text, has_terminal=bool(keyboard := self._tree.keyboard))
        assert keyboard
        keyboard.type(line, self._last_line())

    def discard_log(self) -> None:
        for stream in (self._all, *self._apart):
            stream.log.discard()

    def end(self, grace: float) -> None:
        """Once it has finished, this ends what it left running, unless that detached on purpose."""
        self._tree.end(grace)

    def _last_line(self) -> str:
        return prompts.last_line(self._all.end(prompts.END_BYTES))

    def _write(self, data: bytes, out: bytes = b"", err: bytes = b"") -> None:
        self._all.write(data)
        for stream, part in zip(self._apart, (out, err), strict=False):
            stream.write(part)
        self._screen.write(data)
        if self._on_output:
            self._on_output(data, out, err)

    def _run(self) -> None:
        ending = Exit(status=1)
        try:
            ending = self._tree.pump(self._write)
        finally:
            self._finished, self._meter = time.time(), None
            self._all.finish(ending.footer)
            for stream in self._apart:
                stream.finish()
            self.exit = ending
            self.ended.reach()
        self._tree.release(self.gone.reach)
