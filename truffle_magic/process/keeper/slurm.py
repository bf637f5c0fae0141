"""Find the job or step of a Slurm client, and no other, and have the scheduler stop it."""

import os
import re
import select
import signal
import sys
import time
from contextlib import suppress

assert sys.platform != "win32"

from .tree import Process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tree import Watch

_LEAST_PATIENCE, _MOST_PATIENCE = 3.0, 10.0
_PARSABLE = rb"\0{4}([1-9]\d*)\n"
_SUBMITTING = 2.0  # A younger sbatch may not have a job yet.


class NoAnswerError(Exception):
    pass


def steps_of(sruns: "list[Process]", watch: "Watch") -> "dict[Process, str]":
    """A step records the host and pid of its srun, so this is exact in any allocation."""
    jobs = {srun.environment().get("SLURM_JOB_ID", "") for srun in sruns}
    within = [job for job in jobs if len(jobs) == 1 and job.isdigit()]
    by_pid, steps = {str(srun.pid): srun for srun in sruns}, {}
    host = re.escape(os.uname().nodename.partition(".")[0])
    pattern = rf"^StepId=(\S+) UserId={os.getuid()} .* SrunHost:Pid={host}(?:\.\S*)?:(\d+)"
    listing = _ask(sruns[0], watch, "scontrol", "--oneliner", "show", "step", *within)
    for step, pid in re.findall(pattern, listing, re.MULTILINE):
        if pid in by_pid:
            steps[by_pid[pid]] = step
    return steps


def announced_jobs(sbatch: Process) -> "set[str]":
    """The id that it printed is still in its output buffer, as may be stray digits.

    Slurm records only the session that submitted a job, which a finished sbatch shares.
    """
    heap = sbatch.heap()
    found = re.findall(rb"\0Submitted batch job (\d+)\n", heap) or re.findall(_PARSABLE, heap)
    return {job.decode() for job in found}


def jobs_of(announced: "dict[Process, set[str]]", watch: "Watch") -> "tuple[list[str], list[str]]":
    """The jobs that these sbatches wait for, and those that they might."""
    sbatches = list(announced)
    columns = "--Format=ArrayJobID:|,AllocSID:|,SubmitTime:|,BatchFlag:"
    listing = _ask(sbatches[0], watch, "squeue", "--me", "--noheader", "--states=all", columns)
    rows = re.findall(r"^(\d+)\|(\d+)\|(\d+)\|[1-9]", listing, re.MULTILINE)
    sure, unsure = set(), set()
    for sbatch in sbatches:
        born = int(time.time() - sbatch.age())
        ours = {job: int(at) for job, session, at in rows if int(session) == sbatch.session}
        since = {job for job, at in ours.items() if at >= born}
        if len(named := announced[sbatch] & ours.keys()) == 1:
            sure.update(named)
        elif len(since) == 1 and sbatch.age() > _SUBMITTING and _says_wait(sbatch):
            sure.update(since)
        else:
            unsure.update(since)
    return sorted(sure), sorted(unsure - sure)


def scancel(client: Process, watch: "Watch", targets: "list[str]", *options: str) -> None:
    if targets:
        _ask(client, watch, "scancel", "--quiet", *options, *targets)


def _says_wait(sbatch: Process) -> bool:
    return not {"-W", "--wait"}.isdisjoint(sbatch.arguments())


def _ask(client: Process, watch: "Watch", program: str, *arguments: str) -> str:
    """Run it in the client's environment, which names the cluster.

    Not through `subprocess`: the keeper reaps every child, so only the output can tell a failure.
    """
    filters = ("SCANCEL_", "SCONTROL_", "SQUEUE_")
    env = {k: v for k, v in client.environment().items() if k and not k.startswith(filters)}
    folders = [*os.get_exec_path(env), os.path.dirname(client.executable())]
    paths = [os.path.join(folder, program) for folder in folders if os.path.isabs(folder)]
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe:
        try:
            pid = os.posix_spawn(
                next(path for path in paths if os.access(path, os.X_OK)),
                [program, *arguments],
                {**env, "SLURM_TIME_FORMAT": "%s"},
                file_actions=[(os.POSIX_SPAWN_DUP2, writer, stream) for stream in (1, 2)],
                setpgroup=0,
            )
        except (OSError, StopIteration):
            raise NoAnswerError from None
        finally:
            os.close(writer)
        began, answer, poll = time.monotonic(), b"", select.poll()
        poll.register(reader, select.POLLIN)
        while not (ready := poll.poll(20)) or (data := pipe.read(1 << 16)):
            answer += data if ready else b""
            watch.pause(0)
            patience = min(max(watch.deadline - began, _LEAST_PATIENCE), _MOST_PATIENCE)
            if time.monotonic() > began + patience and not poll.poll(0):
                os.kill(pid, signal.SIGKILL)  # Its pipe is open, so the pid is still its own.
                answer = b"error: no answer"
                break
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
    if re.search(rb"^(\w+: )?\w*[ _]?(error|fatal)\b", answer, re.MULTILINE):
        raise NoAnswerError
    return answer.decode(errors="replace")
