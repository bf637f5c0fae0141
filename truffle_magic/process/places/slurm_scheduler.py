"""Slurm's commands. Each is one request to a scheduler that many people share."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.launch import Launch, cannot_start
from truffle_magic.process.places.owner import Owner
from truffle_magic.process.trees import MARK

_PATIENCE = 60.0
_STOP_PATIENCE = 3.0
_SLOW = 1.0
_NAMES_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
_DOWN = "Slurm's scheduler does not answer. Check it with scontrol ping, and try again later."


class NoAnswerError(Exception):
    pass


@dataclass(frozen=True)
class Standing:
    state: str
    reason: str = ""
    partition: str = ""
    wait_status: int = 0


FORGOTTEN = Standing("FORGOTTEN")


class Scheduler:
    def __init__(self, launch: Launch, owner: Owner) -> None:
        self._launch, self._owner = launch, owner
        self.job = ""
        self.cluster: list[str] = []
        # If the kernel is itself in a job, that job's sizes would pass for this one's.
        dropped = ("SQUEUE_", "SCANCEL_", *["SLURM_"] * ("SLURM_JOB_ID" in launch.env))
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
                self._owner.note(f"Slurm says: {line}")
            return job[0]
        if "Unable to contact" in done.stderr:
            raise TruffleError(_DOWN)
        cause = "; ".join(line.strip(" .") for line in lines if line and "--help" not in line)
        cause = cause.replace("Batch job submission failed: ", "")[:400] or "it gave no reason"
        if "configuration source" in cause or "slurm.conf" in cause:
            raise TruffleError("Slurm is not set up here. Run on a login node, or set SLURM_CONF.")
        raise TruffleError(f"Slurm rejected the job: {cause}. Change the cell's #SBATCH lines.")

    def standing(self) -> Standing:
        """Slurm remembers a job for five minutes after its end, with or without accounting."""
        columns = "--Format=State:|,Partition:|,exit_code:|,Reason:"
        done = self._run("squeue", *self.cluster, "-h", "--states=all", "-j", self.job, columns)
        if row := re.search(r"^([A-Z_]+)\|(.*?)\|(\d+)\|(.*)", done.stdout, re.MULTILINE):
            return Standing(row[1], row[4].strip(), row[2], int(row[3]))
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
            with replace(self._launch, script=stdin).script_file() as file:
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
                    for reader in self._owner.pause(0.1, *unfinished):
                        said[reader] += (data := os.read(reader, 1 << 16))
                        unfinished -= set() if data else {reader}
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
        left = self._owner.deadline - began
        return max(_STOP_PATIENCE, min(left, 10.0)) if self._owner.stopping else _PATIENCE
