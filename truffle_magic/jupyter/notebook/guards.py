"""Gives each turn its guard, and tells the guards when the user's own cells run."""

import math
import weakref
from collections.abc import Callable
from dataclasses import fields

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit
from truffle_magic.jobs.registry import all_jobs
from truffle_magic.jupyter.companion.page import page_of
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.saving import notebook_of
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.undo.files import Files
from truffle_magic.undo.guard import Guard, Memory, Rules, Surroundings


class Guards:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self._shell, self._settings = shell, settings
        self._memory = Memory()
        self._beside_the_user: weakref.WeakSet[Files] = weakref.WeakSet()
        self._depth = 0
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def guard(self, run: Run, changes: Changes, emit: Emit, turn_id: Callable[[], str]) -> Guard:
        def stop_all(error: TruffleError) -> None:
            """By force, since a writer that gets time to clean up would finish its write."""
            run.signal.abort(error)
            for scope in (run.scope, *(job.scope for job in changes.jobs)):
                scope.kill()

        page = page_of(self._shell)
        around = Surroundings(
            ledger=run.children,
            emit=emit,
            variables=self._shell.user_ns,
            notebook=page.path if page else notebook_of(self._shell),
            turn_id=turn_id,
            has_unseen_jobs=_has_unseen_jobs,
            on_danger=stop_all,
        )
        rules = Rules(**{each.name: getattr(self._settings, each.name) for each in fields(Rules)})
        return Guard(rules, self._memory, changes.files, around)

    def share_kernel(self, files: Files) -> None:
        """From now on, the turn's work goes on beside the user's cells."""
        self._beside_the_user.add(files)

    def close(self) -> None:
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._shell.events.unregister("post_run_cell", self._after_cell)

    def _before_cell(self, info: ExecutionInfo) -> None:
        self._depth += 1
        code = (info.raw_cell or "").strip()
        if "\n" in code or not code.startswith("%truffle "):  # Those write nothing, and may wait.
            self._tell(is_running=True)

    def _after_cell(self, result: object) -> None:
        self._depth = max(0, self._depth - 1)
        if not self._depth:
            self._tell(is_running=False)

    def _tell(self, *, is_running: bool) -> None:
        for files in list(self._beside_the_user):
            files.note_users_cell(is_running)


def _has_unseen_jobs() -> bool:
    """One that is queued, or runs on another machine or in another folder, may write here too."""
    requests = (job.spec for job in all_jobs(math.inf) if not job.exit)
    return any(not each.agent_name and (each.on or each.slots or each.cwd) for each in requests)
