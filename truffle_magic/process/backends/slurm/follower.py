"""Follow a Slurm job to its end.

Its start, output and end are read from a shared folder. So the scheduler is asked only what it
alone knows, and its silence says nothing about the job.
"""

import math
import re
import signal
import sys
import time
from contextlib import suppress

assert sys.platform != "win32"

from truffle_magic.process.backends.remote import RemoteSupervisor
from truffle_magic.process.backends.slurm.folder import SharedFolder
from truffle_magic.process.backends.slurm.scheduler import (
    FORGOTTEN,
    NO_ANSWER,
    JobState,
    NoAnswerError,
    Scheduler,
)
from truffle_magic.process.exit import LOST, UNKNOWN, Exit
from truffle_magic.process.keeper import transfer
from truffle_magic.process.keeper.relay import ERR, OUT
from truffle_magic.process.spec import CommandSpec

_LONGEST_POLL = 60.0
_SOON = 0.25
_LAST_WORDS = 0.5  # After a script has failed, Slurm may say that it ran out of memory.
_LATE_SUBMISSION = 4.0  # A busy scheduler can answer squeue before an earlier sbatch.
ENDS = {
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
_OUT_OF_MEMORY = re.compile(rb"exceeded (\w+ )?memory limit|oom[-_]kill", re.IGNORECASE)


class Follower:
    def __init__(
        self,
        spec: CommandSpec,
        supervisor: RemoteSupervisor,
        folder: SharedFolder,
        scheduler: Scheduler,
    ) -> None:
        self._spec, self._supervisor = spec, supervisor
        self._folder, self._scheduler = folder, scheduler
        self._returned = transfer.Sender(str(folder.files / transfer.OUT))
        self._submitted = time.time()
        self._time_limit = time.monotonic() + (spec.timeout or math.inf)
        self._info = JobState("PENDING")
        self._started = self._timed_out = self._out_of_memory = self._silent = False
        self._killed = False
        """Slurm is ending this run of the script, and only it knows why, and whether for good."""
        self._status: int | None = None
        self._over_at = math.inf
        self._events, self._where, self._position = b"", "", ""
        self._wants_position = False
        self._interrupted = self._cancelled = self._overdue = False
        self._failed_at: float | None = None
        """When scancel was first tried in vain."""
        self._retry_at = self._delay = 0.0
        self._poll_in(1)

    def follow(self) -> Exit:
        supervisor, scheduler, heard = self._supervisor, self._scheduler, time.monotonic()
        supervisor.if_lost(f"The Slurm job may live on. {scheduler.how_to_end_it}")
        self._show()
        while True:
            heard = time.monotonic() if self._read() else heard
            if supervisor.alone and self._spec.keep:
                supervisor.note(
                    f"{self._name} runs on, and its cell will find it. {scheduler.how_to_end_it}"
                )
                return LOST
            if ending := self._advance():
                self._read()
                if not (ending.unknown and self._spec.keep):  # Or the next run would double it.
                    self._folder.remove()  # A job that starts after all finds none, and exits.
                return ending
            is_brisk = self._ending and self._failed_at is None
            supervisor.pause(min(0.02 + (time.monotonic() - heard) / 20, 0.02 if is_brisk else 0.5))

    @property
    def _name(self) -> str:
        job = self._scheduler.job
        return f"Slurm job {job}" if job else "a Slurm job"

    @property
    def _ending(self) -> bool:
        return self._supervisor.stopping or self._timed_out

    def _advance(self) -> Exit | None:
        now = time.monotonic()
        self._timed_out |= now >= self._time_limit and not self._ending and self._status is None
        self._poll()
        if self._ending:
            return self._stop()
        if self._info.state in ENDS or (now >= self._over_at and not self._killed):
            self._read()
            return self._exit()
        return None

    def _stop(self) -> Exit | None:
        supervisor, now = self._supervisor, time.monotonic()
        deadline = supervisor.deadline
        if self._timed_out:
            deadline = min(deadline, self._time_limit + self._spec.limits.grace)
        is_running = self._started and self._status is None and self._info.state == "RUNNING"
        if is_running and self._interrupted and not (supervisor.hurried or self._overdue):
            if now < deadline + self._delay:
                return None
            self._overdue = True
            supervisor.tell("overdue", self._name)
        is_patient = self._scheduler.is_patient
        is_last_try = supervisor.hurried or (now >= deadline and not is_patient)
        # Through a long silence, the shared listing tells all jobs when to try again.
        if not is_last_try and (now < self._retry_at or (self._silent and is_patient)):
            left = math.inf if is_patient else deadline - now
            supervisor.tell("waiting", left, [f"the scheduler, so the job's state is {UNKNOWN}"])
            supervisor.pause(_SOON)
            return None
        try:
            if is_running and not (self._interrupted or is_last_try):
                self._interrupt(deadline)
                return None
            self._scheduler.scancel()
            if self._scheduler.job:
                supervisor.note(f"{self._name} was cancelled.")
        except NoAnswerError:
            if self._status is None or self._killed:
                if is_last_try:
                    return self._give_up()
                self._retry_later(now)
                return None
        self._cancelled, status = True, self._status
        if status is None or status == 128 + signal.SIGPIPE:  # That is how a stop ends a shell.
            status = 128 + signal.SIGINT
        return Exit(status, stopped=supervisor.stopping, timed_out=self._timed_out)

    def _interrupt(self, deadline: float) -> None:
        """The time that went on reaching Slurm is not taken from the grace period."""
        self._scheduler.scancel("--batch", "--signal=INT")
        now = time.monotonic()
        self._interrupted, self._delay = True, now - (self._failed_at or now)
        self._failed_at, self._retry_at, self._silent = None, 0, False
        self._show()
        self._supervisor.tell("waiting", deadline + self._delay - now, [self._name])

    def _retry_later(self, tried_at: float) -> None:
        if self._failed_at is None:
            self._failed_at = tried_at
            self._poll_in(1)
            self._show()
        now = time.monotonic()
        self._retry_at = now + min(_SOON + (now - self._failed_at) / 2, _LONGEST_POLL)

    def _give_up(self) -> Exit:
        self._cancelled = True
        self._supervisor.note(
            "Slurm did not confirm the stop, so the job may live on. "
            + self._scheduler.how_to_end_it
        )
        stopped = self._supervisor.stopping
        return Exit(255, stopped=stopped, timed_out=self._timed_out, unknown=True)

    def _read(self) -> bool:
        """Take in what the node has written, and return whether there was any."""
        events, said = (b"".join(self._folder.news(name)) for name in ("events", "slurm"))
        busy = bool(events or said)
        for name, stream in (("out", OUT), ("err", ERR)):
            for data in self._folder.news(name):
                self._supervisor.write(data, stream)
                busy = True
                self._supervisor.pause(0)
                if self._ending and not (self._interrupted or self._cancelled):
                    break  # A backlog must not delay the stop.
        self._bring_back()
        *lines, self._events = (self._events + events).split(b"\n")
        for line in lines:
            self._take_event(line.decode(errors="replace").split())
        if b"error:" in said:  # Slurm's own words, which mostly announce the end.
            self._out_of_memory |= bool(_OUT_OF_MEMORY.search(said))
            self._poll_in(_SOON)
        if self._ending:
            said = re.sub(rb"(?m)^slurmstepd.*\n", b"", said)
        self._supervisor.write(said, ERR)
        return busy

    def _bring_back(self) -> None:
        if files := self._spec.files:
            with suppress(OSError):  # A network disk's stale file is there at the next look.
                for piece in self._returned.pieces():
                    self._supervisor.receive(files, piece)

    def _take_event(self, words: list[str]) -> None:
        match words:
            case ["start", *node]:
                self._begin_anew()
                self._started, self._killed, self._info = True, False, JobState("RUNNING")
                self._where = f" on {node[0]}" if node else ""
                self._poll_in(_LONGEST_POLL if self._scheduler.job else _SOON)
                self._show()
            case ["killed"]:
                self._killed = True
                self._poll_in(_SOON)
            case ["end", status] if status.isdigit():
                self._status = int(status)
                self._killed |= self._status == 128 + signal.SIGKILL  # Perhaps for its memory.
                self._over_at = time.monotonic() + (_LAST_WORDS if self._status else 0)
                if self._killed:
                    self._poll_in(_SOON)

    def _begin_anew(self) -> None:
        """It may have been requeued."""
        self._started = False
        self._status, self._over_at = None, math.inf

    def _poll_in(self, seconds: float) -> None:
        """Something has happened, so earlier listings are out of date."""
        self._interval, self._since = seconds, time.time()

    def _poll(self) -> None:
        is_due = time.time() >= self._since + self._interval
        if news := self._scheduler.news(self._since, ask=is_due):
            self._since, info = news
            self._interval = min(4 * self._interval, _LONGEST_POLL)
            self._take_state(info)
        if self._wants_position:
            position = self._scheduler.position(self._info.partition, self._submitted)
            # Once the next listing is due, the allowance is better spent on that.
            self._wants_position = position is None and not is_due
            if position is not None:
                self._position = position
                self._show()

    def _take_state(self, info: JobState) -> None:
        self._silent, self._wants_position = info is NO_ANSWER, info.state == "PENDING"
        may_yet_be_listed = self._started or self._since < self._submitted + _LATE_SUBMISSION
        if not (
            self._silent or (info is FORGOTTEN and not self._scheduler.job and may_yet_be_listed)
        ):
            self._info = info
        if info.state == "PENDING":
            self._begin_anew()
        self._show()

    def _show(self) -> None:
        info = self._info
        if self._silent or self._failed_at is not None:
            status = f"{UNKNOWN}: the scheduler gives no news of {self._name}"
        elif not (self._scheduler.job or self._started):
            status = f"{UNKNOWN}: sbatch got no reply, so its job is being looked for"
        elif info.state != "PENDING":
            status = f"{info.state.lower()} as {self._name}{self._where}"
        else:
            place = f", {self._position} in the queue" if self._position else ""
            why = _WAITS.get(info.reason, info.reason)
            why += f" ({info.reason})" if why and why != info.reason else ""
            status = f"queued as {self._name}{place}{': ' if why else ''}{why}"
        self._supervisor.status(status)

    def _exit(self) -> Exit:
        info, status = self._info, self._status
        reason = ENDS.get(info.state, "")
        if status is not None and info is FORGOTTEN and not self._killed:
            reason = ""
        if self._out_of_memory and (status != 0 or reason):
            reason = ENDS["OUT_OF_MEMORY"]
        if status is None:
            status = info.status
            if not (self._started or self._scheduler.job):
                return Exit(126, problem="Slurm was too busy to take the job. Run it again.")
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
