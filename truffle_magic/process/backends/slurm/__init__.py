"""Submit a script to Slurm, and follow it.

Its start, output and end are read from a shared folder. So the scheduler is asked only what it
alone knows, and less often the longer that nothing changes.
"""

import math
import os
import re
import signal
import time
from contextlib import suppress

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends import local, remote
from truffle_magic.process.backends.remote import RemoteSupervisor
from truffle_magic.process.backends.slurm.folder import SharedFolder, directives, sets
from truffle_magic.process.backends.slurm.scheduler import JobState, NoAnswerError, Scheduler
from truffle_magic.process.exit import INTERRUPTED, LOST, Exit
from truffle_magic.process.keeper.relay import ERR, OUT
from truffle_magic.process.programs import find_program
from truffle_magic.process.spec import CommandSpec, Launch

_LONGEST_POLL = 60.0
_ENDS = {
    "COMPLETED": "",
    "FAILED": "",
    "BOOT_FAIL": "its node failed to boot",
    "CANCELLED": "cancelled from outside the notebook",
    "DEADLINE": "it could not meet its deadline",
    "FORGOTTEN": "Slurm no longer knows the job",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "out of memory",
    "PREEMPTED": "preempted by another job",
    "REVOKED": "it moved to another cluster",
    "TIMEOUT": "time limit reached",
}
_WAITS = {
    "BeginTime": "its start time has not come",
    "Dependency": "it depends on another job",
    "DependencyNeverSatisfied": "it depends on a job that failed, so it will never start",
    "JobHeldAdmin": "an administrator holds it",
    "JobHeldUser": "it is held",
    "None": "",
    "PartitionDown": "its partition is down",
    "Priority": "other jobs come first",
    "Resources": "the nodes are busy",
}
_REFUSED = {
    ("-a", "--array", "SBATCH_ARRAY_INX"): "A cell follows one job, so it cannot be a job array. "
    "Use sbatch --wait in a plain %%shell cell.",
    ("-W", "--wait", "SBATCH_WAIT"): "The cell waits for its job anyway. Remove Slurm's --wait.",
}
_OUT_OF_MEMORY = re.compile(rb"exceeded (\w+ )?memory limit|oom[-_]kill", re.IGNORECASE)


def prepare(spec: CommandSpec) -> Launch:
    if spec.tty or spec.stdin:
        flag = "--tty" if spec.tty else "--stdin"
        raise TruffleError(f"A Slurm job has no terminal and no keyboard. Leave out {flag}.")
    if not find_program("sbatch"):
        raise TruffleError("sbatch is not on PATH. Run on a login node, or load Slurm's module.")
    return remote.prepare(spec)


def run(spec: CommandSpec, supervisor: RemoteSupervisor) -> Exit:
    here = local.prepare(spec)
    for (short, long, variable), problem in _REFUSED.items():
        if sets(spec.script, short, long) or variable in here.env:
            raise TruffleError(problem)
    if len(re.findall(r"(?m)^\s*#SBATCH", spec.script)) > len(directives(spec.script)):
        supervisor.note(
            "Slurm ignores #SBATCH lines after the first command. Move them to the top."
        )
    folder, scheduler = SharedFolder(spec, here), Scheduler(here, supervisor)
    try:
        supervisor.status("being submitted to Slurm")
        folder.job = folder.job or scheduler.submit(folder.batch_script(), folder.options())
    except TruffleError:
        folder.remove()  # If a job was queued after all, it finds no folder and exits.
        if not supervisor.stopping:
            raise
        return INTERRUPTED
    scheduler.follow(folder.job)
    return _Follower(spec, supervisor, folder, scheduler).follow()


class _Follower:
    def __init__(
        self,
        spec: CommandSpec,
        supervisor: RemoteSupervisor,
        folder: SharedFolder,
        scheduler: Scheduler,
    ) -> None:
        self._spec, self._supervisor, self._folder, self._scheduler = (
            spec,
            supervisor,
            folder,
            scheduler,
        )
        self._name = f"Slurm job {scheduler.job}"
        self._finish_it = f"End it with: scancel {' '.join([*scheduler.cluster, scheduler.job])}"
        self._time_limit = time.monotonic() + (spec.timeout or math.inf)
        self._started = self._stopped = self._timed_out = self._out_of_memory = False
        self._status: int | None = None
        self._promised: float | None = None
        """The end of the grace period, once the script has been interrupted."""
        self._events, self._where = b"", ""
        self._position, self._position_due = "", 0.0
        self._poll_in(0.5)

    def follow(self) -> Exit:
        supervisor, heard = self._supervisor, time.monotonic()
        supervisor.if_lost(f"{self._name} may live on. {self._finish_it}")
        supervisor.status(f"queued as {self._name}")
        while True:
            heard = time.monotonic() if self._read() else heard
            if supervisor.alone and self._spec.keep:
                supervisor.note(
                    f"{self._name} runs on, and its cell will find it. {self._finish_it}"
                )
                return LOST
            if ending := self._advance():
                self._read()
                self._folder.remove()
                return ending
            supervisor.pause(
                min(0.02 + (time.monotonic() - heard) / 20, 0.02 if self._ending else 0.5)
            )

    @property
    def _ending(self) -> bool:
        return self._supervisor.stopping or self._timed_out

    def _advance(self) -> Exit | None:
        now = time.monotonic()
        self._timed_out |= now >= self._time_limit and not self._ending and self._status is None
        if self._ending:
            return self._stop()
        info = self._poll()
        if info and info.state in _ENDS:
            self._read()
            return self._exit(info)
        if info:
            self._show(info)
        return None

    def _stop(self) -> Exit | None:
        deadline = self._supervisor.deadline
        if self._timed_out:
            deadline = min(deadline, self._time_limit + self._spec.limits.grace)
        if self._started and self._status is None and time.monotonic() < deadline:
            with suppress(NoAnswerError):
                if not self._promised:
                    self._scheduler.scancel("--batch", "--signal=INT")
                    self._promised = deadline
                    self._supervisor.tell("waiting", deadline - time.monotonic(), [self._name])
                    self._poll_in(1)
                if not (info := self._poll()) or info.state == "RUNNING":
                    return None
        elif self._promised and self._status is None and deadline >= self._promised:
            self._supervisor.tell("overdue", self._name)
        self._stopped = True
        try:
            self._scheduler.scancel()
            self._supervisor.note(f"{self._name} was cancelled.")
        except NoAnswerError:
            if self._status is None:
                self._supervisor.note(
                    f"Slurm did not confirm the stop, so the job may live on. {self._finish_it}"
                )
        status = self._status
        if status is None or status == 128 + signal.SIGPIPE:  # That is how a stop ends a shell.
            status = 128 + signal.SIGINT
        return Exit(status, stopped=self._supervisor.stopping, timed_out=self._timed_out)

    def _read(self) -> bool:
        """Take in what the node has written, and return whether there was any."""
        events, said = (b"".join(self._folder.news(name)) for name in ("events", "slurm"))
        busy = bool(events or said)
        for name, stream in (("out", OUT), ("err", ERR)):
            for data in self._folder.news(name):
                self._supervisor.write(data, stream)
                busy = True
                self._supervisor.pause(0)
                if self._ending and not (self._promised or self._stopped):
                    break  # A backlog must not delay the stop.
        if said:  # Slurm's own words, which mostly announce the end.
            self._out_of_memory |= bool(_OUT_OF_MEMORY.search(said))
            said = re.sub(rb"(?m)^slurmstepd.*\n", b"", said) if self._ending else said
            self._supervisor.write(said, ERR)
            self._poll_in(0.1)
        *lines, self._events = (self._events + events).split(b"\n")
        for line in lines:
            match line.decode(errors="replace").split():
                case ["start", *node]:
                    self._started, self._status = True, None
                    self._where = f" on {node[0]}" if node else ""
                    self._show(JobState("RUNNING"))
                    self._poll_in(5)
                case ["end", status] if status.isdigit():
                    self._status = int(status)
                    self._poll_in(0.05)
        return busy

    def _poll_in(self, seconds: float) -> None:
        self._interval, self._due = seconds, time.monotonic() + seconds

    def _poll(self) -> JobState | None:
        if time.monotonic() < self._due:
            return None
        try:
            return self._scheduler.job_state()
        except NoAnswerError:
            if self._status is not None:
                return JobState("COMPLETED")
            self._supervisor.status(
                f"waiting for news of {self._name}: the scheduler does not answer"
            )
            return None
        finally:
            self._poll_in(min(2 * self._interval, _LONGEST_POLL))

    def _show(self, info: JobState) -> None:
        if info.state != "PENDING":
            self._supervisor.status(f"{info.state.lower()} as {self._name}{self._where}")
            return
        self._started, self._status = False, None  # It may have been requeued.
        if time.monotonic() >= self._position_due:  # This lists the whole partition's queue.
            self._position_due = time.monotonic() + _LONGEST_POLL / 2
            with suppress(NoAnswerError):
                self._position = self._scheduler.position(info.partition)
        place = f", {self._position} in the queue" if self._position else ""
        why = _WAITS.get(info.reason, info.reason)
        why += f" ({info.reason})" if why and why != info.reason else ""
        self._supervisor.status(f"queued as {self._name}{place}{': ' if why else ''}{why}")

    def _exit(self, info: JobState) -> Exit:
        reason, status = _ENDS[info.state], self._status
        if status is not None and info.state == "FORGOTTEN":
            reason = ""
        if self._out_of_memory and (status != 0 or reason):
            reason = _ENDS["OUT_OF_MEMORY"]
        if status is None:
            code = info.wait_status
            status = 128 + os.WTERMSIG(code) if code & 0x7F else code >> 8
            if not (self._started or reason):
                problem = (
                    f"{self._name} failed before the script began. Its node must be able to write "
                    f"in {self._folder.path.parent}, and to any --output of yours. "
                    "Make that output's folder, or pass --cwd with one that the nodes share."
                )
                return Exit(status or 1, problem=problem)
        if reason:
            return Exit(status or 1, reason=f"{self._name}: {reason}")
        return Exit(status)
