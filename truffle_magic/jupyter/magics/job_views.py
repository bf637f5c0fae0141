"""Shows a job in a cell that may end before it does."""

import sys

from truffle_magic.core.milestone import Milestone
from truffle_magic.jobs import Job
from truffle_magic.jupyter.magics.job_runs import ShellRun
from truffle_magic.jupyter.magics.turn_job import TurnJob
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.saved_view import SavedView

_BRIEF_SECONDS = 0.25


class JobView(CellView):
    """It adds to the cell's output, and never clears what the cell has printed."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.shell)
        self._runner = session.runner

    def show(self, run: CellRun, ended: Milestone) -> None:
        sys.stdout.flush()  # So that earlier prints stay above it.
        if ended.reached:
            run.conclude()
            self.show_ended(run)
        elif self._runner.is_in_charge and self._can_be_live:
            self._runner.follow(SavedView(self.publisher, run, ended))
        else:
            self.show_until(run, ended)

    def stay(self, run: CellRun, job: Job, over: Milestone) -> None:
        """Block until `over`. A brief job gets no live view, which takes four of 50 outputs."""
        run.blocks_its_cell = True
        over.join(_BRIEF_SECONDS if self._can_be_live else None)
        self.show(run, job.ended)
        over.join()


def attach(session: Session, job: Job) -> None:
    """Show `job` in the current cell, live if it is still running."""
    run = job.run if isinstance(job, TurnJob) else ShellRun(session.shell, job, background=True)
    JobView(session).show(run, job.ended)
