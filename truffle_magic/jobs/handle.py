"""A job, as the user's Python holds it."""

from collections.abc import Generator
from typing import Any

from truffle_magic.core.text import duration
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.result import ShellResult
from truffle_magic.jobs.waiting import wait_awake, wait_for


class ShellJob:
    """Poll it, wait for it, await it or stop it. A job that fails raises nothing here."""

    def __init__(self, job: Job, *, in_a_cell: bool = True) -> None:
        self._job, self._in_a_cell = job, in_a_cell

    def __repr__(self) -> str:
        job = self._job
        return f"<Job {job.name}: {job.state}, {duration(job.elapsed)}: {job.title}>"

    @property
    def name(self) -> str:
        """What ``%truffle jobs`` calls it."""
        return self._job.name

    @property
    def state(self) -> str:
        """``queued``, ``running``, ``stopping``, or how it ended. Another machine may say more."""
        return self._job.state

    @property
    def done(self) -> bool:
        return self._job.ended.reached

    @property
    def result(self) -> ShellResult | None:
        """None until it has ended."""
        return self._collect() if self.done else None

    def poll(self) -> ShellResult | None:
        return self.result

    def wait(self, timeout: float | None = None) -> ShellResult:
        """Block until it ends. After an interrupt or a `TimeoutError`, the job runs on."""
        if not self._job.settled.reached and not wait_for([self._job.settled], timeout):
            raise TimeoutError(f"Job {self.name} is still {self.state} after {timeout:g} s.")
        return self._collect()

    def __await__(self) -> Generator[Any, None, ShellResult]:
        yield from wait_awake(self._job.settled).__await__()
        return self._collect()

    def stop(self) -> None:
        """As its Stop button does: gently, and at once if it is already stopping. Never blocks."""
        self._job.scope.press()

    def send(self, line: str) -> None:
        """Type a line to a job that was started with ``--stdin``."""
        self._job.send_line(line)

    def _collect(self) -> ShellResult:
        if not self._in_a_cell:  # Nothing else will ever show it.
            self._job.mark_seen()
        return self._job.result()
