"""One command under a name, from its place in the queue to its result."""

import re
import signal

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import one_line
from truffle_magic.jobs.request import Request, option
from truffle_magic.jobs.result import ShellResult
from truffle_magic.process import kept
from truffle_magic.process.exit import Exit
from truffle_magic.process.running import Running
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.scope import Scope

AGENTS = "agent:"
"""Starts the name of each job that an agent starts. No kept job's name has a colon."""
_NUMBER = re.compile(r"-?\d{1,5}(\.\d+)?(e[-+]?\d+)?").fullmatch


class Job:
    """Safe in any thread. All text but the result's is masked."""

    def __init__(self, name: str, request: Request, scope: Scope, folder: str) -> None:
        self.name, self.scope, self.folder = name, scope, folder
        self.command: Running | None = None
        """None while it is queued, and for good if it never started."""
        self.exit: Exit | None = None
        self.problem = ""
        """Why it could not start when its turn came."""
        self.ended = Milestone()
        self.settled = Milestone()
        """All that hangs on `ended` has run, so its variables are set and its views are final."""
        self.gone = Milestone()
        """What it left running has ended too."""
        self.lines_sent = 0
        self._result: ShellResult | None = None
        self._last_line = 0, ""
        self.take(request)

    def take(self, request: Request) -> None:
        """A kept job takes the request of each cell that attaches to it."""
        self.request, self.cell_id = request, request.cell_id
        self.secrets = Secrets.from_environment(request.env)
        numbers = (f"{name}={value}" for name, value in request.env.items() if _NUMBER(value))
        self.label = one_line(self.secrets.mask(" ".join(numbers)), 40)
        """The numbers passed to it, which tell the jobs of a sweep apart. Text could be secret."""
        self.title = one_line(f"{self.label} {self.secrets.mask(request.script)}", 60)
        self.unreported = request.bg and not request.no_raise
        """Whether a wait for all jobs has yet to answer for it."""
        if self.exit and request.wants_result:
            self.result()

    @property
    def state(self) -> str:
        stopping = self.scope.signal.aborted and not self.gone.reached
        if (ending := self.exit) is None or (stopping and not ending.stopped):
            running = self.command and (self.mask(self.command.status) or "running")
            return "stopping" if stopping else running or "queued"
        if self.command is None:
            return "could not start" if self.problem else "stopped, never started"
        return str(ending)

    @property
    def failed(self) -> bool:
        """A stop is no failure."""
        ending = self.exit
        return bool(ending and not ending.stopped and (ending.status or ending.timed_out))

    @property
    def elapsed(self) -> float:
        return self.command.elapsed if self.command else 0.0

    @property
    def usage(self) -> str:
        return str((self.command and self.command.usage()) or "")

    @property
    def log_path(self) -> str | None:
        return self.command.log_path if self.command else None

    @property
    def last_line(self) -> str:
        if self.command and (size := self.command.size) != self._last_line[0]:
            lines = self.tail(20, KB).splitlines()
            self._last_line = size, one_line(next(filter(str.strip, reversed(lines)), ""), 200)
        return self.problem or self._last_line[1]

    def tail(self, max_lines: int, max_bytes: int) -> str:
        """Without colours."""
        text = self.command.tail(max_lines, max_bytes).text if self.command else ""
        return strip_colour(self.mask(text))

    def whole_log(self) -> str:
        return self.mask(self.command.output()) if self.command else self.problem

    def mask(self, output: str) -> str:
        ending = self.exit
        unfinished = ending is None or ending.stopped or ending.timed_out
        if ending:
            self.secrets.expect_changes()
        return self.secrets.mask(output, unfinished=unfinished)

    def result(self) -> ShellResult:
        """Once it has ended."""
        assert self.exit is not None
        if self._result is None:
            how, command = (self.exit.status, self.exit.stopped, self.exit.timed_out), self.command
            if command is None or self.problem:
                self._result = ShellResult(self.problem, *how, stderr=self.problem)
            else:
                streams = command.stdout(), command.stderr()
                self._result = ShellResult(command.output(), *how, *streams, command.truncated)
        return self._result

    def send_line(self, text: str) -> None:
        if not self.request.stdin:
            how = option("stdin", True)
            raise TruffleError(f"Job {self.name} takes no input. Start it with {how}.")
        if self.command is None or self.exit:
            raise TruffleError(f"Job {self.name} is not running ({self.state}), so it cannot read.")
        self.command.send_line(text)
        self.lines_sent += 1

    def mark_seen(self) -> None:
        """The user has been shown how it ended, so a kept job's next run starts afresh."""
        if self.exit and self.request.keep and isinstance(self.command, kept.KeptCommand):
            self.command.mark_seen()

    def begin(self, command: Running) -> None:
        self.command = command
        self.scope.add(command)
        command.ended.then(lambda: self._end(command.exit))
        command.gone.then(self.gone.reach)

    def end_unstarted(self, problem: str) -> None:
        self.problem = self.secrets.mask(problem)
        self.gone.reach()
        self._end(Exit(126) if problem else Exit(128 + signal.SIGINT, stopped=True))

    def _end(self, ending: Exit | None) -> None:
        if ending and ending.problem:
            self.problem = self.secrets.mask(ending.problem)
        self.exit = ending
        try:
            if self.request.wants_result:
                self.result()  # Now, since its log will make way for later ones.
        finally:
            self.ended.reach()
            self.settled.reach()
