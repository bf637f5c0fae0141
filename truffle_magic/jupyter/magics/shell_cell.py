"""``%%shell``: one command, through the same scope, process and display code as an agent's."""

import numbers
import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice, Status
from truffle_magic.core.limits import Limits
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import shorten
from truffle_magic.display.transcript import Note, Output
from truffle_magic.jupyter.jobs import Job
from truffle_magic.jupyter.magics.grammar import shell_flags
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.view.cell_run import CellRun
from truffle_magic.jupyter.view.cell_view import CellView
from truffle_magic.process.command import Command
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope


@dataclass(frozen=True, repr=False)
class ShellResult:
    """What ``--out`` keeps."""

    output: str
    status: int
    stopped: bool
    timed_out: bool

    def __repr__(self) -> str:
        return (
            f"ShellResult(output={shorten(self.output, 1_000)!r}, status={self.status}, "
            f"stopped={self.stopped}, timed_out={self.timed_out})"
        )


class ShellRun(CellRun):
    """A job, as one cell follows it. In the background, a note names the job."""

    def __init__(self, shell: InteractiveShell, job: Job, *, background: bool) -> None:
        super().__init__(shell, job.scope)
        self._job, self._output, self._background = job, Output(), background
        self.output_chars = 2 * job.limits.max_result_bytes
        self.transcript.blocks.append(self._output)
        self.transcript.apply(Status(f"Job {job.number} is running" if background else "Running"))
        if background:
            hint = f"%truffle stop {job.number} ends this job, and so does a kernel restart."
            self.transcript.apply(Notice(hint))

    def details(self) -> str:
        return f"log: {path}" if (path := self._job.command.log_path) else ""

    def metadata(self) -> dict[str, Any]:
        return {"job": self._job.number}

    def refresh(self) -> None:
        super().refresh()
        self._output.progress = self._job.snapshot()

    def conclude(self, ending: str = "") -> None:
        super().conclude()
        self._output.outcome = "success"
        if self._background:
            job = self._job
            self.transcript.blocks[1] = Note(f"Job {job.number} has ended: {job.state}.{ending}")


def attach(session: Session, job: Job) -> None:
    """Show `job` in the current cell, live if it is still running."""
    view, run = CellView(session.shell), ShellRun(session.shell, job, background=True)
    if job.command.exit is None:
        view.show_until(run, job.command.ended)
    else:
        run.conclude(f" The log is {job.command.log_path}" if job.command.log_path else "")
        view.show_final(run)


@contextmanager
def running_shell(session: Session, line: str, script: str) -> Iterator[Command | None]:
    """Yields the command that the caller must wait for, unless it runs in the background."""
    flags = shell_flags().read(line)
    if not script.strip():
        raise TruffleError("The cell is empty. Put the command on the lines below %%shell.")
    limits = session.settings.limits(grace=flags.grace)
    scope = Scope(limits.grace)  # It lasts as long as the job is listed.
    with interruptible(scope):
        job = _start(session, flags, script, limits, scope)
        view, run = CellView(session.shell), ShellRun(session.shell, job, background=flags.bg)
        if flags.bg:
            job.command.ended.then(lambda: _keep_result(session, job, flags.out))
            view.show_until(run, job.command.ended)
            yield None
        else:
            try:
                with view.showing(run):
                    yield job.command
            except BaseException:
                scope.kill()  # Whatever went wrong, nothing may run on unseen.
                raise
            finally:
                _keep_result(session, job, flags.out)
    if scope.signal.aborted:
        raise Aborted
    if not (flags.bg or flags.no_raise):
        _raise_unless_it_went_well(job, flags)


def _start(session: Session, flags: Namespace, script: str, limits: Limits, scope: Scope) -> Job:
    env = dict(flags.env or ())
    env |= {name: _as_text(name, session.shell.user_ns) for name in flags.var or ()}
    scope.signal.raise_if_aborted()
    command = Command(
        script,
        timeout=flags.timeout,
        cwd=flags.cwd,
        env=env,
        log=flags.log,
        tty=flags.tty,
        limits=limits,
    )
    scope.add(command)
    job = Job(script, command, scope, limits, Secrets.from_environment(env))
    session.note_cell(lambda: attach(session, job))
    return job


def _as_text(name: str, namespace: Mapping[str, Any]) -> str:
    if name not in namespace:
        raise TruffleError(f"--var {name}: there is no such variable. Run the cell that makes it.")
    value = namespace[name]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | numbers.Number):
        return str(value)
    raise TruffleError(
        f"--var {name}: a {type(value).__name__} cannot be passed. Give a string, number or path."
    )


def _keep_result(session: Session, job: Job, name: str | None) -> None:
    if name and (ending := job.command.exit):
        result = ShellResult(job.command.output(), ending.status, ending.stopped, ending.timed_out)
        session.shell.user_ns[name] = result


def _raise_unless_it_went_well(job: Job, flags: Namespace) -> None:
    ending = job.command.join()
    if ending.timed_out:
        raise TruffleError(f"The command timed out after {flags.timeout:g} s. Raise --timeout.")
    if ending.status:
        raise TruffleError(
            f"The command ended with exit status {ending.status}. To go on anyway, pass --no-raise."
        )
