"""One command under a name, from its place in the queue to its result."""

import re
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import duration, one_line
from truffle_magic.jobs.options import option
from truffle_magic.jobs.result import ShellResult
from truffle_magic.jobs.waiting import wait_awake, wait_for
from truffle_magic.process.command import Running
from truffle_magic.process.exit import INTERRUPTED, UNKNOWN, Exit
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.spec import CommandSpec
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.scope import Scope

AGENT_PREFIX = "agent:"
"""Starts the name of each job of an agent's, unless it is kept. No kept name has a colon."""
_NAMED_JOBS = 10
_NUMBER = re.compile(r"-?\d{1,5}(\.\d+)?(e[-+]?\d+)?").fullmatch


class Job:
    """Poll it, wait for it, await it or stop it. A job that fails raises nothing here.

    It is safe in any thread. All text but the result's is masked.
    """

    def __init__(self, name: str, spec: CommandSpec, scope: Scope, folder: str) -> None:
        self.name, self.scope, self.folder = name, scope, folder
        self.command: Running | None = None
        """None while it is queued, and for good if it never started."""
        self.exit: Exit | None = None
        self.problem = ""
        """Why it could not start when its turn came."""
        self.failure = ""
        """For Python: why it failed, which an exit status would not tell."""
        self.remarks: list[str] = []
        """For Python: what came back, and what did not."""
        self.held_back: dict[str, Any] = {}
        """What came back for variables that had been set meanwhile."""
        self.ended = Milestone()
        self.settled = Milestone()
        """All that hangs on `ended` has run, so its variables are set and its views are final."""
        self.gone = Milestone()
        """What it left running has ended too."""
        self.why = ""
        """Why a kept job's cell last started it, or did not."""
        self.outdated = ""
        """What had changed when its cell took it as it was, until a wait has said so."""
        self.slot: int | None = None
        self.lines_sent = 0
        self.in_a_script = False
        """No cell will show how it ended, so taking its result counts as having seen that."""
        self.out_variables: set[tuple[int, str]] = set()
        """Those that await its result, each with the id of its namespace."""
        self._result: ShellResult | None = None
        self._last_line = 0, ""
        self.take(spec)

    def __repr__(self) -> str:
        return f"<Job {self.name}: {self.state}, {duration(self.elapsed)}: {self.title}>"

    @property
    def done(self) -> bool:
        return self.settled.reached

    @property
    def files(self) -> str | None:
        return (
            self.command.record.files if isinstance(self.command, KeptCommand) else self.spec.files
        )

    @property
    def inputs(self) -> Mapping[str, str]:
        """The digests of the values that it was started with."""
        return (
            self.command.record.inputs
            if isinstance(self.command, KeptCommand)
            else self.spec.inputs
        )

    @property
    def result(self) -> ShellResult | None:
        """None until it has ended."""
        return self._collect() if self.done else None

    def poll(self) -> ShellResult | None:
        return self.result

    def wait(self, timeout: float | None = None) -> ShellResult:
        """Block until it ends. After an interrupt or a `TimeoutError`, the job runs on."""
        if not self.settled.reached and not wait_for([self.settled], timeout):
            raise TimeoutError(f"Job {self.name} is still {self.state} after {timeout:g} s.")
        return self._collect()

    def __await__(self) -> Generator[Any, None, ShellResult]:
        yield from wait_awake(self.settled).__await__()
        return self._collect()

    def stop(self) -> None:
        """As its Stop button does: gently, and at once if it is already stopping. Never blocks."""
        self.scope.press()

    def take(self, spec: CommandSpec) -> None:
        """A kept job takes the spec of each cell that attaches to it."""
        self.spec, self.cell_id = spec, spec.cell_id
        self.adopted = False
        """It was found on disk, and this process has not run its cell."""
        self.secrets = Secrets.from_environment(spec.env)
        numbers = (f"{name}={value}" for name, value in spec.env.items() if _NUMBER(value))
        self.label = one_line(self.secrets.mask(" ".join(numbers)), 40)
        """The numbers passed to it, which tell the jobs of a sweep apart. Text could be secret."""
        self.title = one_line(f"{self.label} {self.secrets.mask(spec.script)}", 60)
        self.unreported = spec.bg and not spec.no_raise
        """Whether a wait for all jobs has yet to answer for it."""
        if self.exit and spec.wants_result:
            self.final_result()

    @property
    def state(self) -> str:
        """``queued``, ``running``, ``stopping``, or how it ended. Another machine may say more."""
        stopping = self.scope.signal.aborted and not self.gone.reached
        if (ending := self.exit) is None or (stopping and not ending.stopped):
            running = self.command and (self.mask(self.command.status) or "running")
            if stopping and not (running or "").startswith(UNKNOWN):
                return "stopping"
            return running or "queued"
        if self.command is None:
            return "could not start" if self.problem else "stopped, never started"
        return str(ending)

    @property
    def failed(self) -> bool:
        """A stop is no failure."""
        ending = self.exit
        return bool(
            ending and not ending.stopped and (ending.status or ending.timed_out or self.failure)
        )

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

    def _collect(self) -> ShellResult:
        if self.in_a_script:
            self.mark_seen()
        return self.final_result()

    def final_result(self) -> ShellResult:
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

    def send(self, line: str) -> None:
        """Type a line to a job that was started with ``--stdin``."""
        if not self.spec.stdin:
            how = option("stdin", True)
            raise TruffleError(f"Job {self.name} takes no input. Start it with {how}.")
        if self.command is None or self.exit:
            raise TruffleError(f"Job {self.name} is not running ({self.state}), so it cannot read.")
        self.command.send_line(line)
        self.lines_sent += 1

    def changed_inputs(self, digests: Mapping[str, str]) -> list[str]:
        """Those that differ from what it was started with. One that is missing has not changed."""
        return sorted(name for name, now in digests.items() if self.inputs.get(name, now) != now)

    def mark_seen(self) -> None:
        """The user has been shown how it ended, so a kept job's next run starts afresh."""
        if self.exit and self.spec.keep and isinstance(self.command, KeptCommand):
            self.command.mark_seen()

    def begin(self, command: Running) -> None:
        self.command = command
        self.scope.add(command)
        command.ended.then(lambda: self._end(command.exit))
        command.gone.then(self.gone.reach)

    def end_unstarted(self, problem: str) -> None:
        self.problem = self.secrets.mask(problem)
        self.gone.reach()
        self._end(Exit(126) if problem else INTERRUPTED)

    def _end(self, ending: Exit | None) -> None:
        if ending and ending.problem:
            self.problem = self.secrets.mask(ending.problem)
        self.exit = ending
        try:
            if self.spec.wants_result:
                self.final_result()  # Now, since its log will make way for later ones.
        finally:
            self.ended.reach()
            self.settled.reach()


def job_names(jobs: Sequence[Job]) -> str:
    names = [job.name for job in jobs[:_NAMED_JOBS]]
    if len(jobs) > _NAMED_JOBS:
        names.append(f"{len(jobs) - _NAMED_JOBS} more")
    *others, last = names
    return f"jobs {', '.join(others)} and {last}" if others else f"job {last}"
