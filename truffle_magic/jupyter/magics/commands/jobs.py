"""Subcommands for jobs."""

import time
from collections.abc import Sequence

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import duration, one_line, plural
from truffle_magic.jobs import Job, all_jobs, job_named
from truffle_magic.jobs.waiting import wait_for
from truffle_magic.jupyter.magics import job_views
from truffle_magic.jupyter.notebook_name import notebook_name
from truffle_magic.jupyter.session import Session
from truffle_magic.process.orphans import OrphanRecord, orphan_records

_SECONDS_TO_END = 1.0
_NAMED_JOBS = 5
_LISTED_ORPHANS = 20


def jobs(session: Session) -> str:
    listed = all_jobs(0)
    width = max([3, *(len(job.name) for job in listed)])
    rows = [
        (job.name.rjust(width), job.state, duration(job.elapsed), job.title, job.log_path or "")
        for job in listed
    ]
    lines = []
    if orphans := orphan_records()[-_LISTED_ORPHANS:]:
        lines.append("These were running here when an earlier kernel ended:")
        lines += table([_orphan_row(each) for each in orphans])
    if orphans and rows:
        lines.append("")
    lines += table(rows)
    if any(job.exit is None for job in listed):
        lines.append("To stop one, run %truffle stop JOB. For this notebook's, %truffle stop all.")
    return "\n".join(lines) or "There are no jobs. Start one with %%shell --bg."


def _orphan_row(job: OrphanRecord) -> tuple[str, ...]:
    state = "killed" if job.killed else str(job.exit or "stopping")
    seconds = (job.ended or time.time()) - job.started
    return "   ", state, duration(seconds), one_line(job.title, 60), job.log_path or ""


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def stop(session: Session, job: str) -> str:
    if job == "all":
        own, others = _by_notebook(session)
        found = [each for each in own if not each.gone.reached]
    else:
        found, others = [job_named(job)], []
    left_running = {each for each in found if each.exit and not each.gone.reached}
    for each in reversed(found):  # Queued ones first, or they would take the slots that open.
        if not each.gone.reached:
            each.scope.press()
    deadline = time.monotonic() + _SECONDS_TO_END
    lines = [_after_a_stop(each, deadline, each in left_running) for each in found]
    return "\n".join([*(lines or [_none_running(others)]), *_left_out(others, "stop")])


def _by_notebook(session: Session) -> tuple[list[Job], list[Job]]:
    """This notebook's jobs, and the running ones that something else has kept in its folder."""
    notebook, own, others = notebook_name(session.shell), [], []
    for job in all_jobs(0):
        if not job.adopted or job.spec.notebook == notebook:
            own.append(job)
        elif not job.gone.reached:
            others.append(job)
    return own, others


def _none_running(others: list[Job]) -> str:
    return "No job of this notebook is running." if others else "No job is running."


def _left_out(others: list[Job], verb: str) -> list[str]:
    if not others:
        return []
    names = _some([job.name for job in others])
    return [f"Left out, as not known to be this notebook's: {names}. Use %truffle {verb} JOB."]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED_JOBS} more" if len(names) > _NAMED_JOBS else ""
    return ", ".join(names[:_NAMED_JOBS]) + more


def _after_a_stop(job: Job, deadline: float, left_running: bool) -> str:
    if all(end.join(max(0, deadline - time.monotonic())) for end in (job.gone, job.settled)):
        job.mark_seen()
        rest = " What it left running is stopped, unless it detached." if left_running else ""
        return f"Job {job.name} has ended: {job.state}.{rest}"
    waiting = (job.command and job.command.waiting) or "It is ending"
    return f"Job {job.name} is stopping. {waiting}. To kill it now, run this again."


def wait(session: Session, job: str | None) -> str:
    everything = job in (None, "all")
    if everything:
        own, others = _by_notebook(session)
        awaited = [
            each for each in own if each.unreported or each.outdated or not each.settled.reached
        ]
    else:
        awaited, others = [job_named(str(job))], []
    # A job that the user had already stopped was meant to end so.
    excused = {each for each in awaited if everything and _is_stopped(each)}
    for line in _left_out(others, "wait"):
        print(line, flush=True)
    if running := [each for each in awaited if each.exit is None]:
        print(f"Waiting for {plural(len(running), 'job')}.", flush=True)
    try:
        wait_for([each.settled for each in awaited])
    except KeyboardInterrupt:
        print(f"The jobs run on. To end them, run %truffle stop {job or 'all'}.")
        raise Aborted from None
    judged = [each for each in awaited if not (everything and _agent_dealt_with(each))]
    bad = [each for each in judged if _went_badly(each, stop_counts=each not in excused)]
    outdated = [each for each in awaited if each.outdated and not _is_stopped(each)]
    sentences = [*_failures(bad, len(awaited)), *_outdated(outdated)]
    for each in awaited:
        each.unreported, each.outdated = False, ""
    if sentences:
        raise TruffleError(one_line(" ".join(sentences)))
    if len(awaited) == 1:
        return f"Job {awaited[0].name} has ended: {awaited[0].state}."
    return f"All {len(awaited)} jobs have ended." if awaited else _none_running(others)


def _is_stopped(job: Job) -> bool:
    return job.scope.signal.aborted or bool(job.exit and job.exit.stopped)


def _agent_dealt_with(job: Job) -> bool:
    return bool(job.spec.agent_name) and not job.unreported


def _went_badly(job: Job, *, stop_counts: bool) -> bool:
    if job.exit and job.exit.stopped:
        return stop_counts
    return job.failed and not job.spec.no_raise


def _failures(bad: list[Job], total: int) -> list[str]:
    failed = [job for job in bad if job.failed]
    stopped = [job for job in bad if not job.failed]
    sentences = []
    if failed:
        names = _some([f"job {job.name} ({job.state})" for job in failed])
        sentences.append(f"{len(failed)} of {plural(total, 'job')} failed: {names}.")
        sentences.append(f"To see why, run %truffle attach {failed[0].name}.")
    if stopped:
        names = _some([f"job {job.name}" for job in stopped])
        sentences.append(f"Stopped before the end: {names}. To finish, run the cell again.")
    return sentences


def _outdated(jobs: list[Job]) -> list[str]:
    if not jobs:
        return []
    names = _some([f"job {job.name} ({job.outdated})" for job in jobs])
    return [f"Out of date: {names}. To start afresh, run the cell again."]


def attach(session: Session, job: str | None) -> None:
    if job is not None:
        job_views.attach(session, job_named(job))
    elif session.show_last_cell():
        return
    elif running := [each for each in all_jobs(0) if each.exit is None]:
        job_views.attach(session, running[-1])  # From before a reload or a restart.
    else:
        raise TruffleError("There is nothing to show yet. Run a %%shell or %%agent cell first.")
