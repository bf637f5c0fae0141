"""The one view of all the background jobs that a cell starts through `shell`."""

import math
import threading
from collections import Counter
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.events import Status
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.result import Result
from truffle_magic.core.text import clip, duration, one_line, plural
from truffle_magic.core.work import Waiting
from truffle_magic.display.transcript import Note, Output, Transcript
from truffle_magic.jobs import Job
from truffle_magic.jobs.stages import reasons
from truffle_magic.jupyter.magics.job_runs import unfinished_notes
from truffle_magic.jupyter.magics.job_views import JobView
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.secrets.credentials import secrets_in_setting
from truffle_magic.stop.scope import Scope

_LIVE_ROWS = 100
_RERUN = Note(
    "Jobs that this cell had already started were not started again. To replace them, "
    "press Stop and run the cell again. For second copies, use another cell."
)
_VALUE_CHARS = 30
_CELL_BOUNDS = "post_execute", "pre_execute"  # A thread may open one between two cells.
_opening = threading.RLock()


class Sweep(CellRun):
    """It takes jobs until its cell ends, and is itself the work that its Stop ends."""

    output_chars = 200_000

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell, Scope(math.inf))  # Each job has a grace period of its own.
        self.jobs: list[Job] = []
        self._places: dict[Job, int] = {}
        self.ended = Milestone()
        self._table = Output()
        self._closed = False
        self._labels = _Labels()
        self._left_over: list[Job] = []
        self._events = shell.events
        for event in _CELL_BOUNDS:
            self._events.register(event, self.close)
        self.transcript.blocks.append(self._table)
        self.scope.add(self)

    def add(self, job: Job) -> None:
        if job not in self._places:
            self._places[job] = len(self.jobs)
            self._labels.add(job)
            self.jobs.append(job)
            job.ended.then(self._end_if_over)
        if self.scope.signal.aborted:
            job.scope.signal.abort()

    def note_rerun(self, left_over: list[Job]) -> None:
        """Jobs that are still in `left_over` at the cell's end stay in view while they live."""
        self._left_over = left_over
        if _RERUN not in self.transcript.blocks:
            self.transcript.blocks.append(_RERUN)

    def close(self) -> None:
        for job in self._left_over:
            if job.exit is None:
                self.add(job)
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

    def unfinished(self) -> Transcript:
        jobs, saved = self.jobs[:], Transcript()
        rows = _rows(jobs, self._labels, unended="unfinished")
        saved.blocks.append(Output(Result("\n".join([*rows, reasons(jobs)]).rstrip())))
        return saved.cut_short(*unfinished_notes([job for job in jobs if job.exit is None]))

    def metadata(self) -> dict[str, Any]:
        return {"jobs": [job.name for job in self.jobs]}

    def refresh(self) -> None:
        jobs = self.jobs[:]
        self.transcript.apply(Status(f"{plural(len(jobs), 'job')}: {self._counts()}"))
        if len(jobs) > _LIVE_ROWS and not self.ended.reached:
            telling = sorted(
                jobs, key=lambda job: (bool(job.exit) and not job.failed, not job.command)
            )
            jobs = sorted(telling[:_LIVE_ROWS], key=self._places.__getitem__)
        rows = _rows(jobs, self._labels)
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


class _Labels:
    """What tells a sweep's jobs apart. Text that they share may be private, and is left out."""

    def __init__(self) -> None:
        self._first: Job | None = None
        self._varying: set[str] = set()
        self._scripts_vary = False
        self._made: dict[Job, str] = {}

    def add(self, job: Job) -> None:
        self._first = self._first or job
        first, env = self._first.spec, job.spec.env
        differing = {name for name in {*env, *first.env} if env.get(name) != first.env.get(name)}
        scripts_vary = self._scripts_vary or job.spec.script != first.script
        if not differing <= self._varying or scripts_vary != self._scripts_vary:
            self._varying, self._scripts_vary = self._varying | differing, scripts_vary
            self._made = {}

    def of(self, job: Job) -> str:
        made = self._made
        if job not in made:
            env = job.spec.env
            pairs = [_pair(job, name, env[name]) for name in env if name in self._varying]
            made[job] = " ".join(pairs) or (job.title if self._scripts_vary else job.label)
        return made[job]


def _pair(job: Job, name: str, value: str) -> str:
    if secrets_in_setting(name, value):
        return f"{name}=[masked:{name}]"
    text = one_line(job.secrets.mask(value), len(value) + 100)
    if len(text) > _VALUE_CHARS:  # Paths tend to differ at their ends.
        text = f"{text[: _VALUE_CHARS // 3]}…{text[-2 * _VALUE_CHARS // 3 :]}"
    return f"{name}={text}"


def _rows(jobs: list[Job], labels: _Labels, unended: str = "") -> list[str]:
    """`unended` stands in for the state of each job that has not ended."""
    cells = [
        (
            job.name,
            unended if unended and not job.exit else job.state,
            duration(job.elapsed) if job.command else "",
            clip(labels.of(job), 100),
        )
        for job in jobs
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = []
    for job, row in zip(jobs, cells, strict=True):
        news = job.last_line or ("" if row[-1] else job.title)
        columns = filter(None, map(str.ljust, row, widths))
        text = "  ".join([*columns, clip(news, 80)]).rstrip()
        rows.append(f"\x1b[31m{text}\x1b[0m" if job.failed else text)
    return rows


def raise_if_stopped(shell: InteractiveShell) -> None:
    """After its Stop, a loop that is still going starts no more."""
    if sweep := open_sweep(shell):
        sweep.scope.signal.raise_if_aborted()


def show_in_sweep(session: Session, job: Job) -> None:
    shell = session.shell
    with _opening:
        if sweep := open_sweep(shell):
            sweep.add(job)
            return
        sweep = Sweep(shell)
        sweep.add(job)
        JobView(session).show(sweep, sweep.ended)


def open_sweep(shell: InteractiveShell) -> Sweep | None:
    """The one that waits for the end of this cell."""
    listeners = (getattr(each, "__self__", None) for each in shell.events.callbacks["post_execute"])
    return next((each for each in listeners if isinstance(each, Sweep)), None)
