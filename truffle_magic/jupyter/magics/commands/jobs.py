"""Subcommands for the jobs of ``%%shell``."""

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.jupyter.jobs import JOBS, job_named
from truffle_magic.jupyter.magics import shell_cell
from truffle_magic.jupyter.session import Session

_SECONDS_TO_END = 1.0


def jobs(session: Session) -> str:
    width = max((len(job.state) for job in JOBS.values()), default=0)
    rows = [
        f"{job.number:>3}  {job.state:{width}}  {one_line(job.secrets.mask(job.script), 60)}"
        for job in JOBS.values()
    ]
    return "\n".join(rows) or "There are no jobs. Start one with %%shell --bg."


def stop(session: Session, job: str) -> str:
    found = job_named(job)
    left_running = found.command.exit and not found.command.gone.reached
    if not found.command.gone.reached:
        found.scope.press()
    if found.command.gone.join(_SECONDS_TO_END):
        rest = " What it left running is stopped, unless it detached." * bool(left_running)
        return f"Job {found.number} has ended: {found.state}.{rest}"
    waiting = found.command.waiting or "It is ending"
    return f"Job {found.number} is stopping. {waiting}. To kill it now, run this again."


def attach(session: Session, job: str | None) -> None:
    running = [each for each in JOBS.values() if each.command.exit is None]
    if job is not None:
        shell_cell.attach(session, job_named(job))
    elif session.show_last_cell():
        return
    elif running:  # From before the extension was reloaded.
        shell_cell.attach(session, running[-1])
    else:
        raise TruffleError("There is nothing to show yet. Run a %%shell or %%agent cell first.")
