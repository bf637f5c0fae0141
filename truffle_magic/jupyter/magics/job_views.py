"""Shows a job in a cell that may end before it does."""

import sys
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.milestone import Milestone
from truffle_magic.jobs import Job
from truffle_magic.jupyter.magics.job_runs import ShellRun
from truffle_magic.jupyter.magics.turn_job import TurnJob
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.publisher import Publisher

_BRIEF_SECONDS = 0.25
_REMEMBERED_SLOTS = 2_000

_unheard: dict[str, dict[str, Any]] = {}


class _RunnersPublisher(Publisher):
    """nbconvert and papermill drop an update unless it answers the cell that they are running."""

    def repeat(self) -> None:
        for slot in list(_unheard):
            super()._send("update_display_data", _unheard.pop(slot))

    def _send(self, kind: str, content: dict[str, Any]) -> None:
        if kind == "update_display_data":
            slot = content["transient"]["display_id"]
            if slot in _unheard or len(_unheard) < _REMEMBERED_SLOTS:
                _unheard[slot] = content
        super()._send(kind, content)


def repeat_updates(shell: InteractiveShell) -> None:
    """Bring earlier cells up to date for a runner, in the name of the current cell."""
    _RunnersPublisher(shell).repeat()


class JobView(CellView):
    """It adds to the cell's output, and never clears what the cell has printed."""

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        if not self.publisher.has_a_user:
            self.publisher = _RunnersPublisher(shell)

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


def attach(shell: InteractiveShell, job: Job, note: str = "") -> None:
    """Show `job` in the current cell, live if it is still running."""
    run = job.run if isinstance(job, TurnJob) else ShellRun(shell, job, background=True, note=note)
    JobView(shell).show(run, job.ended)
