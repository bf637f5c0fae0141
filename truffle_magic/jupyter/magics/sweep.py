"""The one view of all the background jobs that a cell starts through `shell`."""

import math
import threading
from collections import Counter
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.events import Status
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.result import Result
from truffle_magic.core.text import clip, duration, plural
from truffle_magic.core.work import Waiting
from truffle_magic.display.transcript import Note, Output
from truffle_magic.jobs import Job
from truffle_magic.jobs.stages import reasons
from truffle_magic.jupyter.magics.job_views import JobView
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.stop.scope import Scope

_LIVE_ROWS = 100
_CELL_BOUNDS = "post_execute", "pre_execute"  # A thread may open one between two cells.
_opening = threading.RLock()


class Sweep(CellRun):
    """It takes jobs until its cell ends, and is itself the work that its Stop ends."""

    output_chars = 200_000

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell, Scope(math.inf))  # Each job has a grace period of its own.
        self.jobs: list[Job] = []
        self.ended = Milestone()
        self._table = Output()
        self._closed = False
        self._events = shell.events
        for event in _CELL_BOUNDS:
            self._events.register(event, self.close)
        self.transcript.blocks.append(self._table)
        self.scope.add(self)

    def add(self, job: Job) -> None:
        if job not in self.jobs:
            self.jobs.append(job)
            job.ended.then(self._end_if_over)
        if self.scope.signal.aborted:
            job.scope.signal.abort()

    def close(self) -> None:
        with _opening:
            for event in _CELL_BOUNDS:
                self._events.unregister(event, self.close)
        self._closed = True
        self._end_if_over()

    @property
    def waiting(self) -> Waiting | None:
        return next((waiting for job in self.jobs[:] for waiting in job.scope.waiting), None)

    def end(self, grace: float) -> None:
        # The last first, or a queued job would take the slot of one that has just been stopped.
        for job in self.jobs[::-1]:
            if job.exit:
                continue
            if grace:
                job.scope.signal.abort()
            else:
                job.scope.kill()

    async def settle(self) -> None:
        await self.ended.wait()

    def hint(self) -> str:
        return "Stop ends all of these jobs, and %truffle stop JOB ends one."

    def summary(self) -> str:
        return f"{plural(len(self.jobs), 'job')} ended: {self._counts()}."

    def epitaph(self) -> str:
        if any(job.spec.keep for job in self.jobs):
            return "The kept jobs have outlived their kernel. Run the cell again to attach to them."
        return "These jobs ended with their kernel."

    def metadata(self) -> dict[str, Any]:
        return {"jobs": [job.name for job in self.jobs]}

    def refresh(self) -> None:
        jobs = self.jobs[:]
        self.transcript.apply(Status(f"{plural(len(jobs), 'job')}: {self._counts()}"))
        if len(jobs) > _LIVE_ROWS and not self.ended.reached:
            telling = sorted(
                jobs, key=lambda job: (bool(job.exit) and not job.failed, not job.command)
            )
            jobs = sorted(telling[:_LIVE_ROWS], key=jobs.index)
        rows = _rows(jobs)
        if len(jobs) < len(self.jobs):
            rows.append(f"… and {len(self.jobs) - len(jobs)} more")
        self._table.progress = Result("\n".join([*rows, reasons(self.jobs[:])]).rstrip())

    def conclude(self) -> None:
        super().conclude()
        self._table.outcome = "success"
        self.transcript.blocks.append(Note(self.summary(), any(job.failed for job in self.jobs)))

    def note_seen(self) -> None:
        # Not as each ends: after a restart, running the cell again must not repeat the first ones.
        for job in self.jobs:
            job.mark_seen()

    def _counts(self) -> str:
        counts = Counter(map(_kind, self.jobs[:]))
        return ", ".join(f"{counts[kind]} {kind}" for kind in _KINDS if counts[kind])

    def _end_if_over(self) -> None:
        if self._closed and all(job.exit for job in self.jobs):
            self.ended.reach()


_KINDS = "running", "queued", "done", "failed", "stopped"


def _kind(job: Job) -> str:
    if job.exit is None:
        return "running" if job.command else "queued"
    return "failed" if job.failed else "stopped" if job.exit.stopped else "done"


def _rows(jobs: list[Job]) -> list[str]:
    cells = [(job.name, job.state, duration(job.elapsed) if job.command else "") for job in jobs]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = []
    for job, row in zip(jobs, cells, strict=True):
        news = f"{job.label}  {job.last_line}".lstrip() if job.last_line else job.title
        text = "  ".join([*map(str.ljust, row, widths), clip(news, 80)])
        rows.append(f"\x1b[31m{text}\x1b[0m" if job.failed else text)
    return rows


def raise_if_stopped(shell: InteractiveShell) -> None:
    """After its Stop, a loop that is still going starts no more."""
    if sweep := _open_sweep(shell):
        sweep.scope.signal.raise_if_aborted()


def show_in_sweep(session: Session, job: Job) -> None:
    shell = session.shell
    with _opening:
        if sweep := _open_sweep(shell):
            sweep.add(job)
            return
        sweep = Sweep(shell)
        sweep.add(job)
        JobView(session).show(sweep, sweep.ended)


def _open_sweep(shell: InteractiveShell) -> Sweep | None:
    """The one that waits for the end of this cell."""
    listeners = (getattr(each, "__self__", None) for each in shell.events.callbacks["post_execute"])
    return next((each for each in listeners if isinstance(each, Sweep)), None)
