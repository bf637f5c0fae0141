"""A cell that is run again while its jobs live gets those jobs, and no second copies."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs import Job, all_jobs
from truffle_magic.jobs.job import job_names
from truffle_magic.jobs.submission import Stage, Submission, raise_unless_it_went_well, submitted
from truffle_magic.jupyter.magics import sweep
from truffle_magic.jupyter.magics.job_views import attach
from truffle_magic.jupyter.magics.turn_job import TurnJob
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.process.folders import working_folder
from truffle_magic.process.spec import CommandSpec


@dataclass
class _CellJobs:
    """The jobs that one cell has started since it last had none alive."""

    request: str | None
    specs: dict[Job, CommandSpec] = field(default_factory=dict)
    """As the cell gave them."""
    unclaimed: list[Job] = field(default_factory=list)
    """Those of earlier runs, for which this run has yet to ask."""


class _Foreground(NamedTuple):
    """The latest cell that waited for its job."""

    job: Job
    spec: CommandSpec
    execution_count: int


_REPEATED = (
    "This cell was run again before it had ended, so it started no second copy. "
    "To start afresh, run it once more."
)

_foreground: _Foreground | None = None
_cells: dict[str, _CellJobs] = {}  # Like the jobs, it outlasts a reload of the extension.
_lock = threading.RLock()


@contextmanager
def submitted_once(
    session: Session, spec: CommandSpec, stage: Stage | None = None
) -> Iterator[Submission]:
    """As `submitted`, for a cell. A kept job has a name, which tells whether it runs already."""
    shell = session.shell
    origin, count = Origin(shell), shell.execution_count
    if job := _repeated(origin, spec, count):
        _note_foreground(origin, job, spec, count)
        yield Submission(job, _REPEATED, job.settled, job.scope)
        raise_unless_it_went_well(job, spec)
        return
    with _lock:
        cell = _jobs_of(origin)
        earlier = _claim(session, cell, spec)
    if earlier:
        yield Submission(earlier, _note(earlier), earlier.settled, earlier.scope)
        if view := sweep.open_sweep(shell):
            view.note_rerun(cell.unclaimed)
        return
    with submitted(spec, lambda: bool(shell.exit_now), stage) as submission:
        session.runner.keep_up()
        if spec.bg and not spec.keep:
            cell.specs[submission.job] = spec
        _note_foreground(origin, submission.job, spec, count)
        yield submission


def refuse_a_second_turn(session: Session) -> None:
    cell_id = Origin(session.shell).cell_id
    for job in all_jobs(math.inf):
        if cell_id and isinstance(job, TurnJob) and job.cell_id == cell_id and job.exit is None:
            _refuse(session, [job])


def _note_foreground(origin: Origin, job: Job, spec: CommandSpec, count: int) -> None:
    global _foreground
    if origin.cell_id and _is_a_cell_of(("%%shell", "%%job"), origin) and not spec.bg:
        _foreground = _Foreground(job, spec, count)


def _repeated(origin: Origin, spec: CommandSpec, count: int) -> Job | None:
    """Not if another cell has run between the two, since that may have changed its input."""
    last = _foreground
    if last and origin.id in run_cache.repeats and last.execution_count + 1 == count:
        return last.job if last.spec == spec else None
    return None


def _is_a_cell_of(magic: str | tuple[str, ...], origin: Origin) -> bool:
    return bool(origin.request["content"]["code"].lstrip().startswith(magic))


def _jobs_of(origin: Origin) -> _CellJobs:
    # Each prompt in an agent's cell is new work.
    if not origin.cell_id or _is_a_cell_of("%%agent", origin):
        return _CellJobs(origin.id)
    cell = _cells.get(origin.cell_id)
    if cell and cell.request == origin.id:
        return cell
    for cell_id, each in list(_cells.items()):
        if not _alive(list(each.specs)):
            del _cells[cell_id]
    cell = _cells.setdefault(origin.cell_id, _CellJobs(origin.id))
    cell.request, cell.unclaimed = origin.id, list(cell.specs)
    return cell


def _claim(session: Session, cell: _CellJobs, spec: CommandSpec) -> Job | None:
    """None if the command may start."""
    if spec.keep or not spec.bg:
        for each in _alive(cell.unclaimed):
            if (cell.specs[each].script, cell.specs[each].env) == (spec.script, spec.env):
                _refuse(session, [each])
        return None
    folder = working_folder()
    same = (job for job in cell.unclaimed if cell.specs[job] == spec and job.folder == folder)
    job = next(same, None)
    if job is None or (job.scope.signal.aborted and job.exit is None):
        if alive := _alive(cell.unclaimed):  # This may be one of them, edited.
            _refuse(session, alive)
        return None
    cell.unclaimed.remove(job)
    if job.failed or (job.exit and job.exit.stopped):
        del cell.specs[job]
        return None
    return job


def _alive(jobs: list[Job]) -> list[Job]:
    return [job for job in jobs if job.exit is None]


def _note(job: Job) -> str:
    return (
        f"This cell had already started job {job.name}, so it started no second copy. "
        "To replace the job, stop it and run the cell again. For a second copy, use another cell."
    )


def _refuse(session: Session, jobs: list[Job]) -> NoReturn:
    """The jobs stay in view, with their Stop."""
    if len(jobs) == 1 and not sweep.open_sweep(session.shell):
        attach(session, jobs[0])
    else:
        for job in jobs:
            sweep.show_in_sweep(session, job)
    them = "it" if len(jobs) == 1 else "them"
    raise TruffleError(
        f"This was not started, since the cell's earlier run still has {job_names(jobs)}. "
        f"To replace {them}, press Stop and run the cell again once that is done. "
        "To run both, use another cell."
    )
