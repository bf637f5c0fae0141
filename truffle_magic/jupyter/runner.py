"""Accounts for jobs to a runner, such as papermill or nbconvert, where no user looks at them.

A runner hears only what answers the cell that it is running, and the kernel cannot tell which cell
is the last. So each cell's end leaves the notebook as it should be saved.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.views import ticker
from truffle_magic.jupyter.views.origin import Origin

if TYPE_CHECKING:  # Most kernels need none of these.
    from truffle_magic.jobs import Job
    from truffle_magic.jobs.lines import Lines
    from truffle_magic.jupyter.settings import Truffle
    from truffle_magic.jupyter.views.saved_view import SavedView

_SECONDS_BETWEEN_SAVES = 1.0

_views: list[SavedView] = []  # Like their jobs, they outlast a reload of the extension.
_lock = threading.RLock()


class Runner:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self.is_in_charge = False
        """No cell has come from a user. A front end's own probes allow no input either."""
        self._shell, self._settings = shell, settings
        self._request: dict[str, Any] = {}
        self._depth = 0
        self._due = 0.0
        self._lines: dict[Job, Lines] = {}
        self._stderr = 2

    @contextmanager
    def serving(self, kernel: Any, *, in_a_cell: bool) -> Iterator[None]:
        usual = kernel.control_handlers["shutdown_request"]

        def shut_down(*message: Any) -> Any:
            if self.is_in_charge:
                self._name_what_is_left()
            return usual(*message)

        with suppress(OSError, ValueError):
            self._stderr = sys.stderr.fileno()  # Where ipykernel forwards 2, the one that it got.
        with ExitStack() as undo:
            for event, callback in (("pre_run_cell", self._begin), ("post_run_cell", self._end)):
                self._shell.events.register(event, callback)
                undo.callback(self._shell.events.unregister, event, callback)
            kernel.control_handlers["shutdown_request"] = shut_down
            undo.callback(kernel.control_handlers.update, {"shutdown_request": usual})
            undo.callback(ticker.remove, self._tick)
            self.is_in_charge = True
            if in_a_cell:
                self._begin(None)
            yield

    def follow(self, view: SavedView) -> None:
        with _lock:
            _views.append(view)
            self._save([view])
        view.ended.then(lambda: self._save([view]))
        self.keep_up()

    def keep_up(self) -> None:
        """Until the cell ends. A plain cell in a kernel without jobs gets no thread."""
        if self.is_in_charge and self._request:
            ticker.add(self._tick)

    def _begin(self, info: object) -> None:
        self._depth += 1  # %%capture and %run start cells within the cell.
        origin = Origin(self._shell)
        self.is_in_charge &= not origin.has_a_user
        if self.is_in_charge:
            self._request = origin.request
            if _views or any(job.exit is None for job in _own_jobs()):
                self.keep_up()

    def _end(self, result: ExecutionResult | None) -> None:
        self._depth = max(0, self._depth - 1)
        if self._depth or not self.is_in_charge:
            return
        ticker.remove(self._tick)
        failed = _unreported_failures()  # First, so that what is saved is no older than this.
        with _lock:
            self._log()
            self._save(_views[:])
            self._request = {}
        if failed and result and result.success:
            self._fail(result, failed)

    def _tick(self, views: int) -> None:
        with _lock:
            self._log()
            if time.monotonic() >= self._due:
                self._save(_views[:])
                self._due = time.monotonic() + _SECONDS_BETWEEN_SAVES

    def _save(self, views: list[SavedView]) -> None:
        with _lock:
            for view in views:
                if self._request and view in _views and view.send(self._request):
                    _views.remove(view)

    def _fail(self, result: ExecutionResult, failed: list[Job]) -> None:
        from truffle_magic.jobs.job import job_names
        from truffle_magic.jobs.options import option

        for job in failed:
            job.unreported = False
        first = failed[0]
        last_line = f" Its last line was: {first.last_line}" if first.last_line else ""
        error = TruffleError(
            f"In the background, {job_names(failed)} failed. To go on after that, pass "
            f"{option('no_raise', True)}. Job {first.name} ({first.state}) ran {first.title!r}."
            f"{last_line}"
        )
        result.error_in_exec, self._shell.last_execution_succeeded = error, False
        self._shell.showtraceback((TruffleError, error, None))

    def _log(self) -> None:
        """Not as outputs, since nbval compares even those that are erased again."""
        jobs = _own_jobs()
        if not (jobs and (self._settings.log_output or self._runner_logs)):
            return
        from truffle_magic.jobs.lines import Lines

        self._lines = {job: self._lines.get(job) or Lines(job) for job in jobs if job.command}
        for job, lines in self._lines.items():
            if job.spec.bg:
                self._write([f"[job {job.name}] {line}" for line in lines.read()])
            elif job.exit is None:  # The runner itself logs its final output.
                self._write(lines.read())

    @cached_property
    def _runner_logs(self) -> bool:
        """No message tells the kernel so, and output must not reach a log unasked."""
        import psutil

        with suppress(psutil.Error, ValueError):
            runner = psutil.Process(int(os.environ.get("JPY_PARENT_PID", os.getppid())))
            return "--log-output" in runner.cmdline()
        return False

    def _name_what_is_left(self) -> None:
        lines = [
            f"Job {job.name} failed after the last cell ({job.state}): {job.title}"
            for job in _unreported_failures()
        ]
        for job in _own_jobs():
            if job.exit is None:
                fate = "outlives" if job.spec.keep and job.command else "is cut off by the end of"
                lines.append(f"Job {job.name} {fate} the notebook: {job.title}")
        if lines:
            self._write([*lines, "To wait for jobs, end the notebook with %truffle wait."])

    def _write(self, lines: list[str]) -> None:
        if lines:
            with suppress(OSError), open(self._stderr, "wb", closefd=False) as stderr:
                stderr.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))


def _own_jobs() -> list[Job]:
    """Not the kept jobs that this kernel has only found in its folder."""
    if "truffle_magic.jobs.registry" not in sys.modules:
        return []
    from truffle_magic.jobs.registry import all_jobs

    return [job for job in all_jobs(math.inf) if not job.adopted]


def _unreported_failures() -> list[Job]:
    return [job for job in _own_jobs() if job.done and job.failed and job.unreported]
