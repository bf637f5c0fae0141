"""``%%shell``: one command, through the same signal, process and display code as an agent's."""

from __future__ import annotations

import numbers
import os
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Status
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import shorten
from truffle_magic.display.transcript import Note, Output
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.jobs import Job
from truffle_magic.jupyter.magics.grammar import shell_flags
from truffle_magic.jupyter.session import Session
from truffle_magic.process.command import Command
from truffle_magic.stop.interrupts import Interrupts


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


async def run_shell(session: Session, cell: Cell, line: str, script: str) -> None:
    with _running(session, cell, line, script) as command:
        if command:
            await command.wait()


def run_shell_blocking(session: Session, cell: Cell, line: str, script: str) -> None:
    """For a cell that cannot await, such as one under ``%%time``."""
    with _running(session, cell, line, script) as command:
        if command:
            command.join()


def attach(session: Session, job: Job) -> None:
    """Show `job` in the current cell, live if it is still running."""
    cell = session.new_cell(Interrupts(job.stop))
    if job.command.exit is None:
        _show_in_background(cell, job)
        return
    _describe(cell, job).outcome = "success"
    log = f" The log is {job.command.log_path}" if job.command.log_path else ""
    cell.transcript.blocks.append(Note(f"Job {job.number} has ended: {job.state}.{log}"))
    cell.show_record()


@contextmanager
def _running(session: Session, cell: Cell, line: str, script: str) -> Iterator[Command | None]:
    """Yields the command that the caller must wait for, unless it runs in the background."""
    flags = shell_flags().read(line)
    if not script.strip():
        raise TruffleError("The cell is empty. Put the command on the lines below %%shell.")
    if flags.bg:
        with cell.interrupts.installed():
            job = _start(session, cell, flags, script)
            job.command.ended.then(lambda: _keep_result(session, job, flags.out))
            _show_in_background(cell, job)
        yield None
        cell.stop.signal.raise_if_aborted()
        return
    with cell.interrupts.installed():
        job = _start(session, cell, flags, script)
        block = _describe(cell, job)
        try:
            with cell.running():
                try:
                    yield job.command
                finally:
                    block.outcome = "success"
        except BaseException:
            cell.stop.kill()  # Whatever went wrong, nothing may run on unseen.
            raise
        finally:
            _keep_result(session, job, flags.out)
    _raise_unless_it_went_well(job, flags)


def _start(session: Session, cell: Cell, flags: Namespace, script: str) -> Job:
    limits = session.settings.limits(grace=flags.grace)
    env = dict(flags.env or ())
    env |= {name: _as_text(name, session.shell.user_ns) for name in flags.var or ()}
    cell.stop.signal.raise_if_aborted()
    cell.stop.grace = limits.grace
    command = Command(
        script,
        timeout=flags.timeout,
        cwd=flags.cwd and os.path.expanduser(flags.cwd),
        env=env,
        log=flags.log and os.path.expanduser(flags.log),
        tty=flags.tty,
        limits=limits,
    )
    cell.stop.add(command)
    job = Job(script, command, cell.stop, limits, Secrets.from_environment(env))
    session.show_last_cell = lambda: attach(session, job)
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


def _describe(cell: Cell, job: Job) -> Output:
    block = Output(job.snapshot)
    cell.transcript.blocks.append(block)
    cell.transcript.status = Status("Running")
    cell.output_chars = 2 * job.limits.max_result_bytes
    cell.details = lambda: f"log: {job.command.log_path}" if job.command.log_path else ""
    cell.metadata["job"] = job.number
    return block


def _show_in_background(cell: Cell, job: Job) -> None:
    block = _describe(cell, job)
    blocks, name = cell.transcript.blocks, f"Job {job.number}"
    cell.transcript.status = Status(f"{name} is running")
    blocks.append(Note(f"%truffle stop {job.number} ends this job, and so does a kernel restart."))
    if cell.publisher.kernel is None:
        cell.show_record()
        return
    end_view = cell.run_in_background()

    def finish() -> None:
        block.outcome, blocks[-1] = "success", Note(f"{name} has ended: {job.state}.")
        end_view()

    job.command.ended.then(finish)


def _keep_result(session: Session, job: Job, name: str | None) -> None:
    if name and (ending := job.command.exit):
        result = ShellResult(job.command.output(), ending.status, ending.stopped, ending.timed_out)
        session.shell.user_ns[name] = result


def _raise_unless_it_went_well(job: Job, flags: Namespace) -> None:
    ending = job.command.join()
    if ending.stopped or job.stop.signal.aborted:
        raise Aborted
    if flags.no_raise:
        return
    if ending.timed_out:
        raise TruffleError(f"The command timed out after {flags.timeout:g} s. Raise --timeout.")
    if ending.status:
        raise TruffleError(
            f"The command ended with exit status {ending.status}. To go on anyway, pass --no-raise."
        )
