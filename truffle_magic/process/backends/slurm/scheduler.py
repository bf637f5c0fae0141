"""Slurm's commands. Each is one request to a scheduler that many people share."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends.remote import RemoteSupervisor, meeting_place
from truffle_magic.process.backends.slurm.folder import SharedFolder
from truffle_magic.process.backends.slurm.polling import SharedPolling
from truffle_magic.process.spec import CommandSpec, Launch, cannot_start, short_hash
from truffle_magic.process.trees import MARK

_PATIENCE = 60.0
_STOP_PATIENCE = 3.0, 10.0
_POSITION_SECONDS = 300.0  # It takes a listing of everyone's jobs.
_NAMES_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
_COLUMNS = "--Format=JobID:|,State:|,Partition:|,exit_code:|,Reason:|,Command:"
_ROW = re.compile(r"^(\d+)\|([A-Z_]+)\|(.*?)\|(.*?)\|(.*?)\|(.*)", re.MULTILINE)
_REPLY_WAS_LOST = re.compile(
    r"timed out|Zero Bytes|(send|receive|shutdown) failure|Connection reset|Unexpected message"
)
_DOWN = "Slurm's scheduler does not answer. Check it with scontrol ping, and try again later."


class NoAnswerError(Exception):
    pass


@dataclass(frozen=True)
class JobState:
    state: str
    reason: str = ""
    partition: str = ""
    status: int = 0
    """As a shell gives it."""
    job: str = ""
    command: str = ""


FORGOTTEN = JobState("FORGOTTEN")
NO_ANSWER = JobState("NO_ANSWER")


def parse(listing: str) -> list[JobState]:
    return [
        JobState(state, reason, partition, _status(code), job, command.strip())
        for job, state, partition, code, reason, command in _ROW.findall(listing)
    ]


def _status(exit_code: str) -> int:
    """Slurm 22.05 prints what wait(2) gave, and later ones print STATUS:SIGNAL."""
    match [int(number) for number in re.findall(r"\d+", exit_code)]:
        case [status, signal]:
            return 128 + signal if signal else status
        case [waited]:
            return 128 + (waited & 0x7F) if waited & 0x7F else waited >> 8
    return 0


class Scheduler:
    """Of the one job in `folder`."""

    def __init__(
        self, spec: CommandSpec, launch: Launch, folder: SharedFolder, supervisor: RemoteSupervisor
    ) -> None:
        self._spec, self._launch, self._folder = spec, launch, folder
        self._supervisor = supervisor
        self.job = ""
        """Empty until Slurm has told it."""
        self.cluster: list[str] = []
        # If the kernel is itself in a job, that job's sizes would pass for this one's.
        dropped: tuple[str, ...] = ("SQUEUE_", "SCANCEL_")
        if "SLURM_JOB_ID" in launch.env:
            dropped += ("SLURM_",)
        self._env = {
            name: value
            for name, value in launch.env.items()
            if name.startswith(_NAMES_THE_CLUSTER)
            or not (name.startswith(dropped) or name in ("BASH_ENV", MARK))
        }
        self._follow(folder.job)

    @property
    def is_patient(self) -> bool:
        """Whether a stop waits out the scheduler's silence. A plain cell must free its kernel."""
        is_job = self._spec.bg or self._spec.keep or self._supervisor.alone
        return bool(is_job) and not self._supervisor.hurried

    @property
    def how_to_end_it(self) -> str:
        if not self.job:
            return "Find it with squeue --me, and end it with scancel."
        return f"End it with: scancel {' '.join([*self.cluster, self.job])}"

    def submit(self) -> None:
        """If the reply is lost, there may be a job all the same, and `job` stays empty."""
        self._follow("")
        argv = ["sbatch", "--parsable", *self._folder.options(), self._folder.write_batch_script()]
        try:
            done = self._run(argv, self._launch.cwd)
        except NoAnswerError:
            return
        except OSError as error:
            raise cannot_start(error) from None
        lines = [re.sub(r"^(sbatch: )?(error: |fatal: )?", "", x) for x in done.stderr.splitlines()]
        if not done.returncode:
            if job := re.search(r"^\d+(;\S+)?$", done.stdout, re.MULTILINE):
                self._follow(job[0])
            for line in filter(None, lines):
                self._supervisor.note(f"Slurm says: {line}")
        elif not _REPLY_WAS_LOST.search(done.stderr):
            raise TruffleError(_rejection(lines))

    def news(self, since: float, *, ask: bool) -> tuple[float, JobState] | None:
        """From a listing of all the user's jobs that was asked for after `since`, and when."""
        answer = self._polling.answer(
            self._squeue("--me", "--states=all", _COLUMNS), since, ask=ask
        )
        if not answer:
            return None
        state = NO_ANSWER if answer.text is None else self._find(answer.text)
        if state is FORGOTTEN and self.job:  # Some sites' squeue serves an old listing.
            state = self.look_up()
        return answer.asked, state

    def look_up(self) -> JobState:
        """Asks at once. Slurm remembers a job for five minutes after its end, by default."""
        which = f"--jobs={self.job}" if self.job else "--me"
        try:
            done = self._run(self._squeue(which, "--states=all", _COLUMNS))
        except (NoAnswerError, OSError):
            return NO_ANSWER
        if done.returncode:
            return FORGOTTEN if "Invalid job id" in done.stderr else NO_ANSWER
        return self._find(done.stdout)

    def position(self, partition: str, submitted: float) -> str | None:
        """None until there is a recent answer."""
        options = "--states=PD", f"--partition={partition}", "--sort=-p,i", "--format=%A"
        since = max(submitted, time.time() - _POSITION_SECONDS)
        if not (answer := self._polling.answer(self._squeue(*options), since, ask=True)):
            return None
        jobs = [word for word in (answer.text or "").split() if word.isdigit()]
        return f"{jobs.index(self.job) + 1} of {len(jobs)}" if self.job in jobs else ""

    def scancel(self, *options: str) -> None:
        if not self.job and self.look_up() is NO_ANSWER:
            raise NoAnswerError
        if self.job:
            try:
                done = self._run(["scancel", *self.cluster, "--quiet", *options, self.job])
            except OSError:
                raise NoAnswerError from None
            if done.returncode:
                raise NoAnswerError

    def _follow(self, submitted: str) -> None:
        if submitted:
            self._folder.job = submitted
        self.job, _, cluster = submitted.partition(";")
        self.cluster = [f"--clusters={cluster}"] if cluster else []
        names = "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS"
        scheduler = short_hash(repr([cluster, *map(self._env.get, names)]))
        place = meeting_place() or self._folder.path
        self._polling = SharedPolling(place / f"slurm-{scheduler}", self._env)

    def _squeue(self, *options: str) -> list[str]:
        return ["squeue", *self.cluster, "--noheader", "--all", *options]  # Hidden partitions too.

    def _find(self, listing: str) -> JobState:
        name = self._folder.batch_script_name
        for row in parse(listing):
            if not self.job and name and row.command.endswith(name):
                self._follow(row.job)
            if row.job == self.job:
                return row
        # A row that we cannot read is no sign that the job has gone.
        is_named = re.search(rf"^\s*{self.job or name}\b", listing, re.MULTILINE)
        return NO_ANSWER if is_named else FORGOTTEN

    def _run(self, argv: list[str], cwd: str = "/") -> "subprocess.CompletedProcess[str]":
        pipe, began = subprocess.PIPE, time.monotonic()
        with subprocess.Popen(argv, stdout=pipe, stderr=pipe, env=self._env, cwd=cwd) as child:
            assert child.stdout
            assert child.stderr
            said = {child.stdout.fileno(): b"", child.stderr.fileno(): b""}
            unfinished = set(said)
            while unfinished:
                for reader in self._supervisor.pause(0.1, *unfinished):
                    data = os.read(reader, 1 << 16)
                    said[reader] += data
                    if not data:
                        unfinished.remove(reader)
                if unfinished and time.monotonic() - began > self._patience(began):
                    child.kill()
                    raise NoAnswerError
        out, err = (text.decode(errors="replace") for text in said.values())
        return subprocess.CompletedProcess(argv, child.returncode, out, err)

    def _patience(self, began: float) -> float:
        if self.is_patient or not self._supervisor.stopping:
            return _PATIENCE
        least, most = _STOP_PATIENCE
        return max(least, min(self._supervisor.deadline - began, most))


def _rejection(lines: list[str]) -> str:
    cause = "; ".join(line.strip(" .") for line in lines if line and "--help" not in line)
    if "Unable to contact" in cause:
        return _DOWN
    if "configuration source" in cause or "slurm.conf" in cause:
        return "Slurm is not set up here. Run on a login node, or set SLURM_CONF."
    cause = cause.replace("Batch job submission failed: ", "")[:400] or "it gave no reason"
    return f"Slurm rejected the job: {cause}. Change the cell's #SBATCH lines."
