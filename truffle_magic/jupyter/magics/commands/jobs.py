"""Subcommands for jobs."""

import time
from collections.abc import Sequence

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import duration, one_line, plural
from truffle_magic.jobs import Job, all_jobs, job_named
from truffle_magic.jobs.waiting import wait_for
from truffle_magic.jupyter.magics import job_views
from truffle_magic.jupyter.session import Session
from truffle_magic.process.orphans import OrphanRecord, orphan_records

_SECONDS_TO_END = 1.0
_NAMED_FAILURES = 5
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
        lines += _table([_orphan_row(each) for each in orphans])
    if orphans and rows:
        lines.append("")
    lines += _table(rows)
    if any(job.exit is None for job in listed):
        lines.append("To stop one, run %truffle stop JOB. To stop them all, run %truffle stop all.")
    return "\n".join(lines) or "There are no jobs. Start one with %%shell --bg."


def _orphan_row(job: OrphanRecord) -> tuple[str, ...]:
    state = "killed" if job.killed else str(job.exit or "stopping")
    seconds = (job.ended or time.time()) - job.started
    return "   ", state, duration(seconds), one_line(job.title, 60), job.log_path or ""


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def stop(session: Session, job: str) -> str:
    found = [j for j in all_jobs(0) if not j.gone.reached] if job == "all" else [job_named(job)]
    left_running = {each for each in found if each.exit and not each.gone.reached}
    for each in reversed(found):  # Queued ones first, or they would take the slots that open.
        if not each.gone.reached:
            each.scope.press()
    deadline = time.monotonic() + _SECONDS_TO_END
    lines = [_after_a_stop(each, deadline, each in left_running) for each in found]
    return "\n".join(lines) or "No job is running."


def _after_a_stop(job: Job, deadline: float, left_running: bool) -> str:
    if all(end.join(max(0, deadline - time.monotonic())) for end in (job.gone, job.settled)):
        job.mark_seen()
        rest = " What it left running is stopped, unless it detached." if left_running else ""
        return f"Job {job.name} has ended: {job.state}.{rest}"
    waiting = (job.command and job.command.waiting) or "It is ending"
    return f"Job {job.name} is stopping. {waiting}. To kill it now, run this again."


def wait(session: Session, job: str | None) -> str:
    everything = job in (None, "all")
    awaited = _outstanding() if everything else [job_named(str(job))]
    # A job that the user had already stopped was meant to end so.
    excused = {each for each in awaited if everything and each.scope.signal.aborted}
    if running := [each for each in awaited if each.exit is None]:
        print(f"Waiting for {plural(len(running), 'job')}.", flush=True)
    try:
        wait_for([each.settled for each in awaited])
    except KeyboardInterrupt:
        print("The jobs run on. To end them, run %truffle stop all.")
        raise Aborted from None
    judged = [each for each in awaited if not (everything and _agent_dealt_with(each))]
    bad = [each for each in judged if _went_badly(each, stop_counts=each not in excused)]
    for each in awaited:
        each.unreported = False
    if bad:
        raise TruffleError(_failures(bad, len(awaited)))
    if len(awaited) == 1:
        return f"Job {awaited[0].name} has ended: {awaited[0].state}."
    return f"All {len(awaited)} jobs have ended." if awaited else "No job is running."


def _outstanding() -> list[Job]:
    return [job for job in all_jobs(0) if job.unreported or not job.settled.reached]


def _agent_dealt_with(job: Job) -> bool:
    return bool(job.spec.agent_name) and not job.unreported


def _went_badly(job: Job, *, stop_counts: bool) -> bool:
    if job.exit and job.exit.stopped:
        return stop_counts
    return job.failed and not job.spec.no_raise


def _failures(bad: list[Job], total: int) -> str:
    named = [f"job {job.name} ({job.state})" for job in bad[:_NAMED_FAILURES]]
    more = f" and {len(bad) - len(named)} more" if len(bad) > len(named) else ""
    return one_line(
        f"{len(bad)} of {plural(total, 'job')} failed: {', '.join(named)}{more}. "
        f"To see why, run %truffle attach {bad[0].name}."
    )


def attach(session: Session, job: str | None) -> None:
    if job is not None:
        job_views.attach(session, job_named(job))
    elif session.show_last_cell():
        return
    elif running := [each for each in all_jobs(0) if each.exit is None]:
        job_views.attach(session, running[-1])  # From before a reload or a restart.
    else:
        raise TruffleError("There is nothing to show yet. Run a %%shell or %%agent cell first.")
