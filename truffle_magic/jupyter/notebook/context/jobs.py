"""The jobs that are running or have failed, and the end of those that the model knew as running."""

from collections.abc import Mapping

from truffle_magic.core.text import one_line, plural
from truffle_magic.jobs import all_jobs
from truffle_magic.jupyter.notebook.sendable import sendable
from truffle_magic.secrets.masking import Secrets

_SHOWN = 5
_LINE_BYTES = 140


def jobs_section(known: Mapping[str, str], secrets: Secrets) -> tuple[list[str], dict[str, str]]:
    """The lines, and the state of each job that is of note."""
    jobs = [job for job in all_jobs() if job.failed or not job.ended.reached or job.name in known]
    states = {job.name: f"failed, {job.state}" if job.failed else job.state for job in jobs}
    due = [job for job in jobs if known.get(job.name) != states[job.name]]
    chosen = sorted(due, key=lambda job: job.failed)[-_SHOWN:]
    lines = [
        sendable(
            one_line(f"job {job.name} ({states[job.name]}): {job.title}"), secrets, _LINE_BYTES
        )
        for job in due
        if job in chosen
    ]
    if len(due) > len(chosen):
        lines.append(f"({plural(len(due) - len(chosen), 'more job')} left out.)")
    return ["Jobs:", *lines] * bool(lines), states
