"""The jobs that this process knows: its own, running and recent, and its folder's kept ones.

They belong to the process and not to a session, since a job runs on through a reload.
"""

import functools
import itertools
import math
import os
import threading
import time
from contextlib import AbstractContextManager

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.jobs.job import AGENT_PREFIX, Job
from truffle_magic.jobs.options import option
from truffle_magic.jobs.slots import Slots
from truffle_magic.process import backends
from truffle_magic.process.command import Command
from truffle_magic.process.folders import working_folder
from truffle_magic.process.kept import directory as kept
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.scope import Scope

_ENDED_FOREGROUND_JOBS = 10
_ENDED_BACKGROUND_JOBS = 100

_lock = threading.RLock()
_jobs: list[Job] = []
_looked_at = -math.inf
_numbers = itertools.count(1)
_slots = Slots()


def all_jobs(max_age: float = 2.0) -> list[Job]:
    """Oldest first. What other processes have kept may be `max_age` seconds out of date."""
    global _looked_at
    with _lock:
        if time.monotonic() - _looked_at >= max_age and max_age < math.inf:
            _looked_at = time.monotonic()
            for command in kept.all_kept():
                _adopt(command)
        return _jobs[:]


def job_named(name: str) -> Job:
    """Of two kept jobs with one name, the current folder's."""
    named = [job for job in all_jobs(math.inf if name.isdigit() else 0) if job.name == name]
    if not named:
        meant = any(job.name == AGENT_PREFIX + name for job in all_jobs(0))
        guess = f" Did you mean {AGENT_PREFIX}{name}?" if meant else ""
        raise TruffleError(f"There is no job {name!r}.{guess} Run %truffle jobs to list them.")
    return max(reversed(named), key=lambda job: job.folder == working_folder())


def locked() -> AbstractContextManager[object]:
    """For a look at the jobs and the start that depends on it."""
    return _lock


def _adopt(command: KeptCommand) -> Job:
    """The one job for a kept command, whoever started it."""
    record = command.record
    with _lock:
        for job in _jobs:
            if (job.name, job.folder) == (record.name, record.folder):
                own = job.command
                # A queued one finds the command in its turn, and one that never started is newer.
                if own is command or (own is None and (not job.exit or command.is_past)):
                    return job
        spec = CommandSpec(
            script=record.script,
            limits=Limits(grace=record.grace),
            on=record.on,
            log=record.log,
            stdin=record.stdin,
            bg=True,
            keep=record.name,
        )
        job = Job(record.name, spec, Scope(record.grace), record.folder)
        job.unreported = not command.seen
        job.adopted = True
        job.begin(command)
        register(job)
        return job


def register(job: Job) -> None:
    """Old jobs make way, but not one whose failure nobody has been told of."""
    with _lock:
        over = [
            each
            for each in _jobs
            if each.gone.reached and not (each.spec.keep or (each.failed and each.unreported))
        ]
        old = {
            *[each for each in over if each.spec.bg][:-_ENDED_BACKGROUND_JOBS],
            *[each for each in over if not each.spec.bg][:-_ENDED_FOREGROUND_JOBS],
            *[each for each in _jobs if (each.name, each.folder) == (job.name, job.folder)],
        }
        _jobs[:] = [*(each for each in _jobs if each not in old), job]


def next_number() -> str:
    return str(next(_numbers))


def submit(spec: CommandSpec, scope: Scope) -> tuple[Job, str]:
    """With a line for the user if it is an earlier job, which has a scope of its own.

    A queued job starts with the folder and the environment of this moment.
    """
    spec = backends.prepare(spec)
    with _lock:
        earlier = None if spec.keep is None else _earlier(spec.keep, spec)
        if earlier:
            return earlier
        _refuse_a_shared_log(spec)
        job = Job(spec.keep or spec.agent_name or next_number(), spec, scope, spec.folder)
        if spec.slots:
            _slots.enter(job, functools.partial(_start, job))
        else:
            _start(job)
        register(job)
    return job, ""


def _start(job: Job) -> None:
    spec = job.spec
    if spec.keep:
        job.begin(_start_or_attach(spec).command)
    else:
        job.begin(Command(spec, job_name=job.name.replace(":", "-")))


def _earlier(name: str, spec: CommandSpec) -> tuple[Job, str] | None:
    """The job of that name, unless there is none or its end has been seen."""
    if name == "all":
        raise TruffleError("'all' cannot name a kept job, since it means every job. Take another.")
    kept.check_name(name)
    for job in all_jobs(math.inf):
        if (job.name, job.folder) == (name, spec.folder) and not job.command and not job.exit:
            if _essence(job.spec) != _essence(spec):
                raise _changed(name, "is queued", f"Run %truffle stop {name}")
            job.take(spec)
            return job, f"Job {name} was already queued, so no second one was."
    command = kept.find(name)
    if not command or command.is_past:
        return None
    found = _start_or_attach(spec)
    job = _adopt(found.command)
    job.take(spec)
    if spec.slots:
        _slots.count(job)
    if found.started:
        return job, ""
    if not job.exit:
        return job, f"Job {name} was already running, so this cell attached to it."
    if not job.gone.reached:
        return job, f"Job {name} has left processes. To start anew, run %truffle stop {name} first."
    return job, f"This is the earlier run of job {name}. To start a new one, run the cell again."


def _essence(spec: CommandSpec) -> object:
    return spec.script, spec.env, spec.on


def _start_or_attach(spec: CommandSpec) -> kept.Found:
    name, found = str(spec.keep), kept.start_or_attach(spec)
    if found.changed and found.command.gone.reached:
        raise _changed(name, "has ended unseen", f"See how with %truffle attach {name}")
    if found.changed:
        raise _changed(name, "is running", f"Run %truffle stop {name}")
    return found


def _changed(name: str, state: str, way_out: str) -> TruffleError:
    return TruffleError(
        f"Job {name} {state} with another script or other options, and since those have changed, "
        f"nothing was started. {way_out} and run this again, or give another name."
    )


def _refuse_a_shared_log(spec: CommandSpec) -> None:
    if not (log := spec.log) or (os.path.exists(log) and not os.path.isfile(log)):
        return
    for job in all_jobs(0):
        theirs = None if job.exit else job.spec.log
        if theirs and os.path.realpath(theirs) == os.path.realpath(log):
            raise TruffleError(
                f"Job {job.name} is still {job.state} with the log {log}, so nothing was started. "
                f"Run %truffle stop {job.name} first, or give another {option('log')}."
            )
