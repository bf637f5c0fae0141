"""The commands that shell cells have started, running and recent."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.result import Result
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import INTERRUPTED, TRUNCATED
from truffle_magic.process.command import Command
from truffle_magic.stop.scope import Scope

_ENDED_JOBS_KEPT = 10
_LIVE_TAIL = 40, 8 * KB

_numbers = itertools.count(1)
JOBS: dict[int, Job] = {}


@dataclass
class Job:
    script: str
    command: Command
    scope: Scope
    limits: Limits
    secrets: Secrets
    number: int = field(default_factory=lambda: next(_numbers))

    def __post_init__(self) -> None:
        ended = [number for number, job in JOBS.items() if job.command.gone.reached]
        for number in ended[:-_ENDED_JOBS_KEPT]:
            del JOBS[number]
        JOBS[self.number] = self

    @property
    def state(self) -> str:
        stopping = self.scope.signal.aborted and not self.command.gone.reached
        if (ending := self.command.exit) is None or (stopping and not ending.stopped):
            return "stopping" if stopping else "running"
        cause = "stopped, " if ending.stopped else "timed out, " if ending.timed_out else ""
        return f"{cause}exit status {ending.status}"

    def snapshot(self) -> Result:
        command, limits = self.command, self.limits
        ending = command.exit
        size = (limits.max_result_lines, limits.max_result_bytes) if ending else _LIVE_TAIL
        tail = command.tail(*size)
        unfinished = ending is None or ending.stopped or ending.timed_out
        lines = [self.secrets.mask(tail.text, unfinished=unfinished).removesuffix("\n")]
        lines += [f"[{note}]" for note in command.notes]
        if ending and ending.stopped:
            lines.append(INTERRUPTED)
        elif ending and (ending.timed_out or ending.status):
            lines.append("[timed out]" if ending.timed_out else f"[exit status {ending.status}]")
        if ending and tail.truncated:
            where = f" The log is {command.log_path}" if command.log_path else ""
            lines.insert(0, TRUNCATED + where)
        return Result("\n".join(filter(None, lines)), status=str(command.waiting or ""))


def job_named(name: str) -> Job:
    if name.isdecimal() and len(name) < 10 and int(name) in JOBS:
        return JOBS[int(name)]
    raise TruffleError(f"There is no job {name!r}. Run %truffle jobs to list them.")
