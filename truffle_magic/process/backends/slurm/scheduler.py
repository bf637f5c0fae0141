"""Slurm's commands. Each is one request to a scheduler that many people share."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.backends.remote import RemoteSupervisor
from truffle_magic.process.spec import Launch, cannot_start, input_file
from truffle_magic.process.trees import MARK

_PATIENCE = 60.0
_STOP_PATIENCE = 3.0
_SLOW = 1.0
_NAMES_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
_DOWN = "Slurm's scheduler does not answer. Check it with scontrol ping, and try again later."


class NoAnswerError(Exception):
    pass


@dataclass(frozen=True)
class JobState:
    state: str
    reason: str = ""
    partition: str = ""
    wait_status: int = 0


FORGOTTEN = JobState("FORGOTTEN")


class Scheduler:
    def __init__(self, launch: Launch, supervisor: RemoteSupervisor) -> None:
        self._launch, self._supervisor = launch, supervisor
        self.job = ""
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

    def follow(self, submitted: str) -> None:
        self.job, _, cluster = submitted.partition(";")
        self.cluster = [f"--clusters={cluster}"] if cluster else []

    def submit(self, script: bytes, options: list[str]) -> str:
        """Returns what to `follow`."""
        try:
            done = self._run("sbatch", "--parsable", *options, stdin=script, when_slow=self._ping)
        except NoAnswerError:
            raise TruffleError(_DOWN) from None
        lines = [re.sub(r"^(sbatch: )?(error: |fatal: )?", "", x) for x in done.stderr.splitlines()]
        job = re.search(r"^\d+(;\S+)?$", done.stdout, re.MULTILINE)
        if job and not done.returncode:
            for line in filter(None, lines):
                self._supervisor.note(f"Slurm says: {line}")
            return job[0]
        if "Unable to contact" in done.stderr:
            raise TruffleError(_DOWN)
        cause = "; ".join(line.strip(" .") for line in lines if line and "--help" not in line)
        cause = cause.replace("Batch job submission failed: ", "")[:400] or "it gave no reason"
        if "configuration source" in cause or "slurm.conf" in cause:
            raise TruffleError("Slurm is not set up here. Run on a login node, or set SLURM_CONF.")
        raise TruffleError(f"Slurm rejected the job: {cause}. Change the cell's #SBATCH lines.")

    def job_state(self) -> JobState:
        """Slurm remembers a job for five minutes after its end, with or without accounting."""
        columns = "--Format=State:|,Partition:|,exit_code:|,Reason:"
        done = self._run("squeue", *self.cluster, "-h", "--states=all", "-j", self.job, columns)
        if row := re.search(r"^([A-Z_]+)\|(.*?)\|(\d+)\|(.*)", done.stdout, re.MULTILINE):
            return JobState(row[1], row[4].strip(), row[2], int(row[3]))
        if done.returncode and "Invalid job id" not in done.stderr:
            raise NoAnswerError
        return FORGOTTEN

    def position(self, partition: str) -> str:
        options = "-h", "--states=PD", f"--partition={partition}", "--sort=-p,i", "--format=%A"
        listing = self._run("squeue", *self.cluster, *options).stdout
        jobs = [word for word in listing.split() if word.isdigit()]
        return f"{jobs.index(self.job) + 1} of {len(jobs)}" if self.job in jobs else ""

    def scancel(self, *options: str) -> None:
        if self._run("scancel", *self.cluster, "--quiet", *options, self.job).returncode:
            raise NoAnswerError

    def _ping(self) -> None:
        """sbatch would go on trying to connect for ten seconds or more."""
        answer = self._run("scontrol", "ping").stdout
        if " is DOWN" in answer and " is UP" not in answer:
            raise NoAnswerError

    def _run(
        self, *argv: str, stdin: bytes = b"", when_slow: Callable[[], None] | None = None
    ) -> "subprocess.CompletedProcess[str]":
        pipe, began = subprocess.PIPE, time.monotonic()
        try:
            with input_file(stdin) as file:
                cwd = self._launch.cwd if stdin else "/"
                child = subprocess.Popen(
                    argv, stdin=file, stdout=pipe, stderr=pipe, env=self._env, cwd=cwd
                )
        except OSError as error:
            raise (cannot_start(error) if stdin else NoAnswerError()) from None
        assert child.stdout
        assert child.stderr
        said = {child.stdout.fileno(): b"", child.stderr.fileno(): b""}
        unfinished = set(said)
        with child:
            try:
                while unfinished:
                    for reader in self._supervisor.pause(0.1, *unfinished):
                        data = os.read(reader, 1 << 16)
                        said[reader] += data
                        if not data:
                            unfinished.remove(reader)
                    waited = time.monotonic() - began
                    if unfinished and waited > _SLOW and when_slow:
                        when_slow()
                        when_slow = None
                    elif unfinished and waited > self._patience(began):
                        raise NoAnswerError
            except NoAnswerError:
                child.kill()
                raise
        out, err = (text.decode(errors="replace") for text in said.values())
        return subprocess.CompletedProcess(argv, child.returncode, out, err)

    def _patience(self, began: float) -> float:
        left = self._supervisor.deadline - began
        return max(_STOP_PATIENCE, min(left, 10.0)) if self._supervisor.stopping else _PATIENCE
