"""Shows a job in a cell that may end before it does."""

import sys
from typing import Any

from truffle_magic.core.milestone import Milestone
from truffle_magic.jobs import Job
from truffle_magic.jupyter.magics.job_runs import ShellRun
from truffle_magic.jupyter.magics.turn_job import TurnJob
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.publisher import Publisher

_BRIEF_SECONDS = 0.25
_REMEMBERED_SLOTS = 2_000


class _RunnersPublisher(Publisher):
    """nbconvert and papermill drop an update unless it answers the cell that they are running."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.shell)
        self._unheard = session.unheard_updates

    def repeat(self) -> None:
        for slot in list(self._unheard):
            super()._send("update_display_data", self._unheard.pop(slot))

    def _send(self, kind: str, content: dict[str, Any]) -> None:
        if kind == "update_display_data":
            slot = content["transient"]["display_id"]
            if slot in self._unheard or len(self._unheard) < _REMEMBERED_SLOTS:
                self._unheard[slot] = content
        super()._send(kind, content)


def repeat_updates(session: Session) -> None:
    """Bring earlier cells up to date for a runner, in the name of the current cell."""
    _RunnersPublisher(session).repeat()


class JobView(CellView):
    """It adds to the cell's output, and never clears what the cell has printed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.shell)
        if not self.publisher.has_a_user:
            self.publisher = _RunnersPublisher(session)

    def show(self, run: CellRun, ended: Milestone) -> None:
        sys.stdout.flush()  # So that earlier prints stay above it.
        if ended.reached:
            run.conclude()
            self.show_ended(run)
        else:
            self.show_until(run, ended)

    def stay(self, run: CellRun, job: Job, over: Milestone) -> None:
        """Block until `over`. A brief job gets no live view, which takes four of 50 outputs."""
        over.join(_BRIEF_SECONDS if self._can_be_live else None)
        self.show(run, job.ended)
        over.join()


def attach(session: Session, job: Job) -> None:
    """Show `job` in the current cell, live if it is still running."""
    run = job.run if isinstance(job, TurnJob) else ShellRun(session.shell, job, background=True)
    JobView(session).show(run, job.ended)
