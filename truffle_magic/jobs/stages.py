"""Decides what a kept job's cell does when it is run: attach, show the stored result, or start."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import listed, plural
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.options import option
from truffle_magic.process.kept import directory, files
from truffle_magic.process.kept.command import KeptCommand
from truffle_magic.process.kept.stored import Record
from truffle_magic.process.spec import CommandSpec

_LISTED_REASONS = 6
_STORED = "The output is from the last run."


class Jobs(NamedTuple):
    """Called only where it matters, since each job of a large sweep gets a verdict."""

    all: Callable[[], list[Job]]
    unended: Callable[[], list[Job]]


class Verdict(NamedTuple):
    starts: bool
    why: str
    """It follows "Job NAME: " or "3 jobs: ", so it must read well after both."""
    change: str = ""
    """What has changed under a job that is not started again."""


def checked(spec: CommandSpec) -> CommandSpec:
    """With its paths as seen from the kernel's folder, so that they hold if that is renamed."""
    for name in ("needs", "makes", "fresh"):
        if getattr(spec, name) and spec.keep is None:
            raise TruffleError(
                f"{option(name)} is for a kept job, since only its runs are remembered. "
                f"Add {option('keep', 'NAME')}."
            )
    if (spec.needs or spec.makes) and (spec.on or "").startswith("ssh:"):
        raise TruffleError(
            f"{option('needs')} and {option('makes')} look at this machine's files, and cannot "
            f"see those on {spec.on}. Leave them out, and test for the files in the script."
        )
    return replace(spec, needs=_paths(spec, "needs"), makes=_paths(spec, "makes"))


def _paths(spec: CommandSpec, name: str) -> list[str]:
    paths = set()
    for given in getattr(spec, name) or ():
        if not given or "\0" in given:
            raise TruffleError(f"{option(name)}: {given!r} is no path. Name a file or a folder.")
        path = os.path.join(os.path.expanduser(spec.cwd or ""), os.path.expanduser(given))
        paths.add(directory.within(spec.folder, os.path.normpath(path)))
    return sorted(paths)


def decide(spec: CommandSpec, earlier: Job | None, jobs: Jobs) -> Verdict:
    """`earlier` is the latest run of its name. Raises where no answer would be right."""
    if earlier and not earlier.gone.reached:
        return _attach(spec, earlier)
    verdict = _after(spec, earlier, jobs) if earlier else _start(spec, "there is no earlier run")
    if verdict.starts:
        _refuse_unfinished_input(spec, jobs)
        directory.check_needs(spec)
        _refuse_partial_input(spec, jobs)
        _refuse_to_rewrite_input(spec, jobs)
    return verdict


def changed_error(name: str, state: str) -> TruffleError:
    way_out = f"Run %truffle stop {name} and run this again"
    if state == "has ended unseen":
        way_out = f"See how with %truffle attach {name} and run this again, or pass "
        way_out += option("fresh", True)
    return TruffleError(
        f"Job {name} {state} with another script or other options, and since those have changed, "
        f"nothing was started. {way_out}, or give another name."
    )


def are_of_one_notebook(spec: CommandSpec, record: Record) -> bool:
    """A runner does not name its notebook, but each run of it begins with the same stage."""
    return record.notebook == spec.notebook or record.first_stage in (spec.first_stage, None)


def reasons(jobs: Iterable[Job]) -> str:
    """For a sweep: a line for each reason why its kept jobs ran or did not."""
    counts = Counter(job.why for job in jobs if job.why).most_common()
    lines = [f"{plural(count, 'job')}: {why}" for why, count in counts[:_LISTED_REASONS]]
    if rest := sum(count for _, count in counts[_LISTED_REASONS:]):
        lines.append(f"{plural(rest, 'job')}: other reasons, which each handle gives as .why")
    return "\n".join(lines)


def _attach(spec: CommandSpec, job: Job) -> Verdict:
    if isinstance(command := job.command, KeptCommand):
        if directory.differs(spec, command):
            raise changed_error(job.name, "is running")
    elif (job.spec.script, job.spec.env, job.spec.on) != (spec.script, spec.env, spec.on):
        raise changed_error(job.name, "is queued")
    if job.exit:
        return Verdict(
            False, f"ended, but left processes. To start afresh, run %truffle stop {job.name}"
        )
    change = _change_of_needs(spec, command) if isinstance(command, KeptCommand) else ""
    change = change or _change_of_inputs(spec, job)
    why = f"already {'running' if command else 'queued'}, so not started again{_though(change)}."
    if change or spec.fresh:
        why += " To start afresh, press Stop and run the cell again."
    return Verdict(False, why, change)


def _after(spec: CommandSpec, job: Job, jobs: Jobs) -> Verdict:
    command, ending = job.command, job.exit
    assert isinstance(command, KeptCommand)
    assert ending
    if spec.fresh:
        return Verdict(True, f"started afresh, as {option('fresh')} asks.")
    succeeded = not (ending.status or ending.stopped or ending.timed_out)
    edited = directory.differs(spec, command)
    change = _change_of_files(spec, command) if succeeded else ""
    if succeeded and job.files and not edited:
        if not os.path.isdir(job.files):
            return _again("the stored result has been deleted")
        # The variables are what it made, and a new kernel lacks them.
        loads = job.adopted and not (change or spec.unattended or spec.is_pure)
        change = change or _change_of_inputs(spec, job)
        if loads and (change or not spec.makes):
            why = f"finished earlier, so not started again{_though(change)}. {_STORED}"
            return Verdict(False, f"{why} To start afresh, run the cell again.", change)
    if succeeded and (spec.makes or spec.is_pure) and not (edited or change):
        _refuse_unfinished_input(spec, jobs)
        return Verdict(False, f"up to date, so not started again. {_STORED}")
    though = _though(change)
    if not (command.seen or spec.unattended):
        if edited:
            raise changed_error(job.name, "has ended unseen")
        return Verdict(
            False,
            f"ended unseen, so not started again{though}. {_STORED} "
            "To start afresh, run the cell again.",
            change,
        )
    later = _later_stage(spec, command.record, jobs) if succeeded and job.adopted else None
    if later and not edited:
        whose = f"the unfinished job {later.name}"
        if later.exit:
            whose = f"job {later.name}, which has ended unseen"
        way_on = " To start afresh, run the cell again once that is done." if change else ""
        return Verdict(
            False,
            f"not started again{though}, since that could rewrite the input of {whose}. "
            f"{_STORED}{way_on}",
            change,
        )
    if later and not later.exit:
        raise TruffleError(
            f"Job {job.name} has changed, but running it could rewrite the input of job "
            f"{later.name}, so nothing was started. {_wait_or_insist(later)}"
        )
    if ending.stopped or ending.lost:
        return _again(f"the last run was {'lost' if ending.lost else 'stopped'}")
    if not succeeded:
        return _again("the last run failed")
    if not spec.makes:
        return _start(spec, "")
    return _again("the script or variables have changed" if edited else change)


def _though(change: str) -> str:
    return f", though {change}" if change else ""


def _start(spec: CommandSpec, cause: str) -> Verdict:
    if spec.files and not spec.makes:
        return Verdict(True, "started.")
    if not spec.makes:  # The same on each run, for nbval's sake.
        return Verdict(True, f"started, since only a job with {option('makes')} can be up to date.")
    return Verdict(True, f"started, since {cause}.")


def _again(cause: str) -> Verdict:
    return Verdict(True, f"started again, since {cause}.")


def _change_of_files(spec: CommandSpec, command: KeptCommand) -> str:
    record = command.record
    for name, before in (("needs", record.needs), ("makes", record.makes)):
        if list(getattr(spec, name)) != list(before):
            return f"the list of {option(name)} has changed"
    own = directory.own_files(spec)
    return _change_of_needs(spec, command) or files.first_change(spec.folder, command.made, own)


def _change_of_inputs(spec: CommandSpec, job: Job) -> str:
    names = job.changed_inputs(spec.inputs)
    return f"{listed(names)} {'have' if len(names) > 1 else 'has'} changed" if names else ""


def _change_of_needs(spec: CommandSpec, command: KeptCommand) -> str:
    # What it both needs and makes counts as it was left.
    needs = {
        path: stamp
        for path, stamp in command.record.needs.items()
        if not any(files.contains(made, path) for made in spec.makes)
    }
    return files.first_change(spec.folder, needs, directory.own_files(spec))


def _later_stage(spec: CommandSpec, record: Record, jobs: Jobs) -> Job | None:
    """One that is running, or whose cell has yet to show how it ended."""
    for job in reversed(jobs.all()):
        if not isinstance(command := job.command, KeptCommand) or job.folder != spec.folder:
            continue
        other = command.record
        # A cell that this kernel has already run is above this one, unless it was always below.
        is_later = other.first_run > record.first_run or (
            job.adopted and other.started > record.started
        )
        if not is_later or job.name == record.name:
            continue
        if not (are_of_one_notebook(spec, other) or other.first_stage == record.first_stage):
            continue
        if not job.exit or (job.adopted and not spec.unattended and not command.seen):
            return job
    return None


def _refuse_unfinished_input(spec: CommandSpec, jobs: Jobs) -> None:
    for job in _others_under_way(spec, jobs) if spec.needs else ():
        if path := _handed_on(job.spec, spec):
            raise TruffleError(
                f"Job {spec.keep} needs {path}, which job {job.name} is still making, so nothing "
                f"was started. Run %truffle wait {job.name} first."
            )


def _refuse_partial_input(spec: CommandSpec, jobs: Jobs) -> None:
    for job in jobs.all() if spec.needs and not spec.fresh else ():
        command, ending = job.command, job.exit
        if not (ending and (ending.status or ending.stopped) and isinstance(command, KeptCommand)):
            continue
        if job.name == spec.keep or job.folder != spec.folder or not _handed_on(job.spec, spec):
            continue
        for made in job.spec.makes:
            # Unless it has been replaced since. A file's clock lags a little.
            age = files.last_change(spec.folder, made) - command.started
            if -0.02 <= age <= command.elapsed:
                raise TruffleError(
                    f"Job {spec.keep} needs {made}, which job {job.name} did not finish, so "
                    f"nothing was started. Run that job again, or pass {option('fresh', True)}."
                )


def _refuse_to_rewrite_input(spec: CommandSpec, jobs: Jobs) -> None:
    for job in _others_under_way(spec, jobs) if spec.makes and not spec.fresh else ():
        if path := _handed_on(spec, job.spec):
            raise TruffleError(
                f"Job {spec.keep} would rewrite {path} while job {job.name} needs it, so nothing "
                f"was started. {_wait_or_insist(job)}"
            )


def _others_under_way(spec: CommandSpec, jobs: Jobs) -> list[Job]:
    return [job for job in jobs.unended() if not job.exit and job.folder == spec.folder]


def _handed_on(maker: CommandSpec, user: CommandSpec) -> str:
    """Jobs that need one folder may each write their own part of it."""
    for needed in user.needs:
        for made in maker.makes:
            if files.contains(made, needed):
                return needed
            if files.contains(needed, made) and needed not in maker.needs:
                return needed
    return ""


def _wait_or_insist(job: Job) -> str:
    return f"Wait for {job.name} or stop it, or pass {option('fresh', True)}."
