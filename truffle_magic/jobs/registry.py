"""The jobs that this process knows: its own, running and recent, and its folder's kept ones.

They belong to the process and not to a session, since a job runs on through a reload.
"""

import functools
import itertools
import math
import os
import threading
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.jobs import stages
from truffle_magic.jobs.job import AGENT_PREFIX, Job
from truffle_magic.jobs.options import option
from truffle_magic.jobs.slots import Slots
from truffle_magic.process import backends
from truffle_magic.process.command import Command
from truffle_magic.process.folders import working_folder
from truffle_magic.process.kept import directory as kept
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.spec import SLOT, CommandSpec
from truffle_magic.stop.scope import Scope

_ENDED_FOREGROUND_JOBS = 10
_ENDED_BACKGROUND_JOBS = 100
_MAX_AGE = 2.0

_lock = threading.RLock()
_jobs: dict[tuple[str, str], Job] = {}
"""By name and folder."""
_unended: dict[Job, None] = {}
_looked_at, _looked_in = -math.inf, ""
_listing: object = None
_first_stage: str | None = None
_numbers = itertools.count(1)
_slots = Slots()


def all_jobs(max_age: float = _MAX_AGE) -> list[Job]:
    """Oldest first. What other processes have kept may be `max_age` seconds out of date."""
    with _lock:
        _look_for_kept(max_age)
        return list(_jobs.values())


def _unended_jobs() -> list[Job]:
    with _lock:
        _look_for_kept(_MAX_AGE)
        return [job for job in list(_unended) if _jobs.get((job.name, job.folder)) is job]


def _look_for_kept(max_age: float) -> None:
    global _looked_at, _looked_in, _listing
    folder = working_folder()
    has_moved = folder != _looked_in
    if max_age == math.inf or not (has_moved or time.monotonic() - _looked_at >= max_age):
        return
    if has_moved:
        _follow_a_rename(folder)
    # Reading every record again and again would make a sweep's time grow with its square.
    listing = kept.listing()
    if not max_age or has_moved or listing is not _listing:
        for command in kept.all_kept():
            _adopt(command, folder)
    _looked_at, _looked_in, _listing = time.monotonic(), folder, listing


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


def _follow_a_rename(folder: str) -> None:
    here = set(kept.all_kept()) if _jobs else ()
    for key, job in list(_jobs.items()):
        if job.command in here and job.folder != folder:
            del _jobs[key]
            job.folder = folder
            _jobs[job.name, folder] = job


def _adopt(command: KeptCommand, folder: str) -> Job:
    """The one job for a kept command, whoever started it."""
    record = command.record
    with _lock:
        if job := _jobs.get((record.name, folder)):
            own = job.command
            # A queued one finds the command in its turn, and one that never started is newer.
            if own is command or (own is None and (not job.exit or command.is_past)):
                return job
        return _new_job_for(command, folder)


def _new_job_for(command: KeptCommand, folder: str) -> Job:
    record = command.record
    spec = CommandSpec(
        script=record.script,
        limits=Limits(grace=record.grace),
        on=record.on,
        log=record.log,
        stdin=record.stdin,
        bg=True,
        keep=record.name,
        needs=list(record.needs),
        makes=record.makes,
        notebook=record.notebook,
        agent_name=record.name if record.by_agent else None,
    )
    job = Job(record.name, spec, Scope(record.grace), folder)
    job.adopted, job.unreported, job.slot = True, not command.seen, record.slot
    job.begin(command)
    register(job)
    return job


def register(job: Job) -> None:
    """Old jobs make way, but not one whose failure nobody has been told of."""
    with _lock:
        _jobs.pop((job.name, job.folder), None)
        if not job.spec.keep:
            over = [
                each
                for each in _jobs.values()
                if each.gone.reached and not (each.spec.keep or each.held_back)
                if not (each.failed and each.unreported)
            ]
            old = [each for each in over if each.spec.bg][:-_ENDED_BACKGROUND_JOBS]
            old += [each for each in over if not each.spec.bg][:-_ENDED_FOREGROUND_JOBS]
            for each in old:
                del _jobs[each.name, each.folder]
        _jobs[job.name, job.folder] = job
        _unended[job] = None
    job.ended.then(lambda: _unended.pop(job, None))


def next_number() -> str:
    return str(next(_numbers))


def submit(spec: CommandSpec, scope: Scope) -> tuple[Job, str]:
    """With a line on why a kept job ran or did not. An earlier job has a scope of its own.

    A queued job starts with the folder and the environment of this moment.
    """
    spec = stages.checked(backends.prepare(spec))
    with _lock:
        if spec.keep is None:
            return _launch(spec, scope), ""
        job = _submit_kept(spec.keep, spec, scope)
    return job, f"Job {job.name}: {job.why}"


def will_start(spec: CommandSpec) -> bool:
    """False if `submit` would now attach to a kept job, or give its stored result."""
    spec = stages.checked(backends.prepare(spec))
    with _lock:
        return spec.keep is None or _decide(spec.keep, spec)[-1].starts


def _decide(name: str, spec: CommandSpec) -> tuple[CommandSpec, Job | None, stages.Verdict]:
    """With the latest run of that name."""
    global _first_stage
    if name == "all":
        raise TruffleError("'all' cannot name a kept job, since it means every job. Take another.")
    kept.check_name(name)
    _first_stage = _first_stage or name
    spec = replace(spec, first_stage=_first_stage)
    if spec.folder != _looked_in:
        all_jobs()  # The folder may have been renamed.
    job = _jobs.get((name, spec.folder))
    if not job or job.command or job.exit:  # It is not queued.
        command = kept.find_settled(name, spec.folder)
        if not (job and command and job.command is command):
            job = _new_job_for(command, spec.folder) if command else None
    return spec, job, stages.decide(spec, job, stages.Jobs(all_jobs, _unended_jobs))


def _submit_kept(name: str, spec: CommandSpec, scope: Scope) -> Job:
    spec, job, verdict = _decide(name, spec)
    if verdict.starts or not job:
        earlier = job and job.command
        job = _launch(spec, scope, earlier if isinstance(earlier, KeptCommand) else None)
    else:
        if job.spec.files and not job.command:  # It is queued with the inputs that it was given.
            spec = replace(spec, files=job.files, inputs=job.spec.inputs, launch=job.spec.launch)
        job.take(spec)
        if spec.slots and job.command:
            _slots.count(job)
    job.why = verdict.why
    job.outdated = verdict.change if spec.bg else ""
    return job


def _launch(spec: CommandSpec, scope: Scope, replacing: KeptCommand | None = None) -> Job:
    _refuse_a_shared_log(spec)
    if spec.files and not os.path.isdir(spec.files):  # `will_start` has just been overtaken.
        raise TruffleError(f"Job {spec.keep} has just ended, so nothing was started. Run it again.")
    job = Job(spec.keep or spec.agent_name or next_number(), spec, scope, spec.folder)
    if spec.slots:
        _count_slots_from_before(spec)
        job.ended.then(functools.partial(_note_a_stop_in_the_queue, job))
        _slots.enter(job, functools.partial(_start, job, replacing))
    else:
        _start(job, replacing)
    register(job)
    return job


def _count_slots_from_before(spec: CommandSpec) -> None:
    """After a restart, a job holds its slot even before its cell has attached to it."""
    for job in all_jobs():
        holds_one = job.adopted and job.slot is not None and not job.exit
        command = job.command if holds_one else None
        if isinstance(command, KeptCommand) and stages.are_of_one_notebook(spec, command.record):
            _slots.count(job)


def _note_a_stop_in_the_queue(job: Job) -> None:
    if job.spec.keep and not job.command and not job.problem:
        with suppress(TruffleError):
            kept.note_stopped_in_queue(job.spec)


def _start(job: Job, replacing: KeptCommand | None) -> None:
    spec = job.spec
    if spec.launch and job.slot is not None:
        launch = replace(spec.launch, env={**spec.launch.env, SLOT: str(job.slot)})
        spec = replace(spec, slot=job.slot, launch=launch)
    if not spec.keep:
        return job.begin(Command(spec, job_name=job.name.replace(":", "-")))
    found = kept.start_or_attach(spec, replacing)  # Another kernel may have come first.
    if found.changed:
        state = "has ended unseen" if found.command.gone.reached else "is running"
        raise stages.changed_error(job.name, state)
    return job.begin(found.command)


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
