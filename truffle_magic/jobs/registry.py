"""The jobs that this process knows: its own, running and recent, and its folder's kept ones."""

import math
import threading
import time
from contextlib import AbstractContextManager

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.jobs.job import AGENTS, Job
from truffle_magic.jobs.request import Request
from truffle_magic.process import kept
from truffle_magic.process.folders import working_folder
from truffle_magic.stop.scope import Scope

_ENDED_FOREGROUND_JOBS = 10
_ENDED_BACKGROUND_JOBS = 100

_lock = threading.RLock()
_jobs: list[Job] = []
_looked_at = -math.inf


def all_jobs(max_age: float = 2.0) -> list[Job]:
    """Oldest first. What other processes have kept may be `max_age` seconds out of date."""
    global _looked_at
    with _lock:
        if time.monotonic() - _looked_at >= max_age and max_age < math.inf:
            _looked_at = time.monotonic()
            for command in kept.all_kept():
                adopt(command)
        return _jobs[:]


def job_named(name: str) -> Job:
    """Of two kept jobs with one name, the current folder's."""
    named = [job for job in all_jobs(math.inf if name.isdigit() else 0) if job.name == name]
    if not named:
        meant = any(job.name == AGENTS + name for job in all_jobs(0))
        guess = f" Did you mean {AGENTS}{name}?" * meant
        raise TruffleError(f"There is no job {name!r}.{guess} Run %truffle jobs to list them.")
    return max(reversed(named), key=lambda job: job.folder == working_folder())


def unchanging() -> AbstractContextManager[object]:
    """For a look at the jobs and the start that depends on it."""
    return _lock


def adopt(command: "kept.KeptCommand") -> Job:
    """The one job for a kept command, whoever started it."""
    record = command.record
    with _lock:
        for job in _jobs:
            if (job.name, job.folder) == (record.name, record.folder):
                own = job.command
                # A queued one finds the command in its turn, and one that never started is newer.
                if own is command or (own is None and (not job.exit or is_past(command))):
                    return job
        request = Request(
            script=record.script,
            limits=Limits(grace=record.grace),
            on=record.on,
            log=record.log,
            stdin=record.stdin,
            bg=True,
            keep=record.name,
        )
        job = Job(record.name, request, Scope(record.grace), record.folder)
        job.unreported = not command.seen
        job.begin(command)
        enlist(job)
        return job


def is_past(command: "kept.KeptCommand") -> bool:
    """Whether the next run of its name starts afresh."""
    return command.gone.reached and command.seen


def enlist(job: Job) -> None:
    """Old jobs make way, but not one whose failure nobody has been told of."""
    with _lock:
        over = [
            each
            for each in _jobs
            if each.gone.reached and not (each.request.keep or (each.failed and each.unreported))
        ]
        old = {
            *[each for each in over if each.request.bg][:-_ENDED_BACKGROUND_JOBS],
            *[each for each in over if not each.request.bg][:-_ENDED_FOREGROUND_JOBS],
            *[each for each in _jobs if (each.name, each.folder) == (job.name, job.folder)],
        }
        _jobs[:] = [*(each for each in _jobs if each not in old), job]
