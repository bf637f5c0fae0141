"""How a request becomes a job: it starts, queues, or finds the kept job that it names."""

import functools
import itertools
import math
import os
from dataclasses import replace

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.registry import adopt, all_jobs, enlist, is_past, unchanging
from truffle_magic.jobs.request import Request, option
from truffle_magic.jobs.slots import Slots
from truffle_magic.process import kept, places
from truffle_magic.process.command import Command
from truffle_magic.process.folders import working_folder
from truffle_magic.process.launch import Launch
from truffle_magic.stop.scope import Scope

_numbers = itertools.count(1)
_slots = Slots()


def next_number() -> str:
    return str(next(_numbers))


def submit(request: Request, scope: Scope) -> tuple[Job, str]:
    """With a line for the user if it is an earlier job, which has a scope of its own.

    A queued job starts with the folder and the environment of this moment.
    """
    launch = places.prepare(
        request.on, request.script, request.cwd, request.env, tty=request.tty, stdin=request.stdin
    )
    launch = replace(launch, cwd=os.path.abspath(launch.cwd))
    log = request.log and os.path.abspath(os.path.expanduser(request.log))
    request, folder = replace(request, log=log), working_folder()
    with unchanging():
        if request.keep is not None and (
            earlier := _earlier(request.keep, request, launch, folder)
        ):
            return earlier
        _refuse_a_shared_log(request)
        job = Job(request.keep or request.agents or next_number(), request, scope, folder)
        start = functools.partial(_start, job, launch)
        _slots.enter(job, start) if request.slots else start()
        enlist(job)
    return job, ""


def _start(job: Job, launch: Launch) -> None:
    request = job.request
    if request.keep:
        job.begin(_start_or_attach(job.name, request, launch, job.folder).command)
        return
    command = Command(
        launch,
        timeout=request.timeout,
        log=request.log,
        tty=request.tty,
        limits=request.limits,
        stdin=request.stdin,
        apart=request.wants_result,
        log_name=job.name.replace(":", "-"),
    )
    job.begin(command)


def _earlier(name: str, request: Request, launch: Launch, folder: str) -> tuple[Job, str] | None:
    """The job of that name, unless there is none or its end has been seen."""
    if name == "all":
        raise TruffleError("'all' cannot name a kept job, since it means every job. Take another.")
    kept.check_name(name)
    for job in all_jobs(math.inf):
        if (job.name, job.folder) == (name, folder) and not job.command and not job.exit:
            if _essence(job.request) != _essence(request):
                raise _changed(name, "is queued", f"Run %truffle stop {name}")
            job.take(request)
            return job, f"Job {name} was already queued, so no second one was."
    if not (command := kept.find(name)) or is_past(command):
        return None
    found = _start_or_attach(name, request, launch, folder)
    job = adopt(found.command)
    job.take(request)
    if request.slots:
        _slots.count(job)
    if found.outcome == "started":
        return job, ""
    if not job.exit:
        return job, f"Job {name} was already running, so this cell attached to it."
    if not job.gone.reached:
        return job, f"Job {name} has left processes. To start anew, run %truffle stop {name} first."
    return job, f"This is the earlier run of job {name}. To start a new one, run the cell again."


def _essence(request: Request) -> object:
    return request.script, request.env, request.on


def _start_or_attach(name: str, request: Request, launch: Launch, folder: str) -> "kept.Found":
    found = kept.start_or_attach(
        name,
        request.script,
        timeout=request.timeout,
        env=request.env,
        log=request.log,
        tty=request.tty,
        stdin=request.stdin,
        apart=request.wants_result,
        limits=request.limits,
        launch=launch,
        folder=folder,
    )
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


def _refuse_a_shared_log(request: Request) -> None:
    if not (log := request.log) or (os.path.exists(log) and not os.path.isfile(log)):
        return
    for job in all_jobs(0):
        theirs = None if job.exit else job.request.log
        if theirs and os.path.realpath(theirs) == os.path.realpath(log):
            raise TruffleError(
                f"Job {job.name} is still {job.state} with the log {log}, so nothing was started. "
                f"Run %truffle stop {job.name} first, or give another {option('log')}."
            )
