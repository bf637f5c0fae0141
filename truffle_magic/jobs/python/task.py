"""A cell or a call on its way through the one job path, and how it ended."""

import os
import signal
import sys
import types
import weakref
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.text import one_line
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.options import option
from truffle_magic.jobs.python import worker
from truffle_magic.jobs.python.folder import JobFolder, Returned
from truffle_magic.jobs.python.inputs import Inputs
from truffle_magic.jobs.python.worker import module_state
from truffle_magic.jobs.submission import Submission
from truffle_magic.process.kept import directory as kept
from truffle_magic.process.spec import CommandSpec

_START = (
    f"import os, sys; sys.path.insert(0, os.path.join(os.environ[{worker.FILES!r}], "
    f"{worker.IN!r})); del os, sys; __import__('truffle_worker').main()"
)
_CRASHES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL")


class Task:
    """Submit its `spec` with `stage`, inside `following`."""

    def __init__(
        self,
        spec: CommandSpec,
        inputs: Inputs,
        python: str | None,
        work: Mapping[str, Any],
        code: types.CodeType | None = None,
        written: dict[object, str] | None = None,
    ) -> None:
        """`work` tells the job's process what to do. `written` is for the jobs of one sweep."""
        self._inputs, self._code, self._written = inputs, code, written
        self._folder, self._replaced = JobFolder.new(), ""
        is_ours = python is None and not (spec.on or "").startswith("ssh:")
        path = [os.path.abspath(each) if each else "" for each in sys.path] if is_ours else None
        self._work = {"python": worker.PYTHON, "path": path, "durable": bool(spec.keep), **work}
        # Jobs that run side by side must not all draw the same random numbers.
        generators = () if spec.bg else module_state.GENERATORS
        self._work["state"] = module_state.capture([*module_state.SETTINGS, *generators])
        program = sys.executable if is_ours else python or "python3"
        self.spec = replace(spec, program=[program, "-c", _START], files=self._folder.path)

    def stage(self, signal: AbortSignal) -> None:
        """Called only if the job is to start."""
        earlier = kept.find(self.spec.keep) if self.spec.keep else None
        self._replaced = (earlier and earlier.record.files) or ""
        with self._folder.filling(self.spec.keep) as folder:
            self._inputs.write(
                folder, self._work, signal, self._code, self._written, self.spec.inputs
            )

    @contextmanager
    def following(self, submitting: AbstractContextManager[Submission]) -> Iterator[Submission]:
        """Its folder goes to the job, unless that is an earlier one or does not start."""
        is_taken = False
        try:
            with submitting as submission:
                self._inputs.release()
                if is_taken := submission.job.files == self._folder.path:
                    self._hand_over(submission.job)
                yield submission
        finally:
            self._inputs.release()  # A traceback may keep this for long.
            if not is_taken:
                self._folder.remove()

    def _hand_over(self, job: Job) -> None:
        folder, replaced = self._folder, self._replaced

        def remove_what_is_spare() -> None:
            if not job.command:  # It was stopped in the queue, so the earlier result stands.
                folder.remove()
            elif replaced:
                JobFolder(replaced).remove()

        job.ended.then(remove_what_is_spare)
        if not job.spec.keep:
            weakref.finalize(job, _remove_unless_forked, folder, os.getpid())


def _remove_unless_forked(folder: JobFolder, owner: int) -> None:
    if os.getpid() == owner:
        folder.remove()


def collect(job: Job) -> Returned:
    """Once it has ended. Tells the job why it failed, if it did."""
    assert job.exit
    folder = JobFolder(job.files or "")
    returned = folder.read() if job.command and job.files else None
    if job.files and not job.exit.lost:
        folder.remove_inputs()
    if returned and returned.problem:
        way_out = f"Nothing ran. Mend that, or name another with {option('python')}."
        job.failure = f"{returned.problem} {way_out}"
    elif job.exit.stopped or job.exit.timed_out or job.exit.lost or job.problem:
        pass
    elif not returned:
        job.failure = f"Job {job.name} {_crash(job)}, so nothing came back."
    elif returned.error:
        job.failure = f"Job {job.name} raised {one_line(returned.error, 300)}"
    job.failure = job.mask(job.failure)
    return returned or Returned()


def _crash(job: Job) -> str:
    assert job.exit
    status = job.exit.status
    name = next((each.name for each in signal.Signals if each == status - 128), "")
    if job.exit.reason:
        return f"has ended ({job.exit.reason})"
    if name == "SIGKILL":
        return "was killed, as when the machine runs out of memory"
    if name:
        return f"crashed with {name}" if name in _CRASHES else f"was ended by {name}"
    if status == 127:
        return f"found no such Python. Name one with {option('python')}. Nothing ran"
    return f"ended with exit status {status} before it had saved its result"
