"""``%%shell``: one command, through the same scope, process and display code as an agent's."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs.attending import Attendance, attending
from truffle_magic.jobs.request import Request, variables
from truffle_magic.jobs.variables import bind, check_names
from truffle_magic.jupyter.magics.grammar import shell_flags
from truffle_magic.jupyter.magics.hints import variable_hint
from truffle_magic.jupyter.magics.job_runs import ShellRun
from truffle_magic.jupyter.magics.job_views import JobView, attach
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.origin import Origin


@contextmanager
def running_shell(session: Session, line: str, script: str) -> Iterator[Attendance | None]:
    """Yields what the caller must wait for, unless the command runs in the background."""
    shell = session.shell
    with ExitStack() as stack:
        try:
            flags = shell_flags().read(line)
            request = _request(session, flags, script)
            attendance = stack.enter_context(attending(request, lambda: bool(shell.exit_now)))
        except TruffleError as error:
            if hint := variable_hint(line, "", shell.user_ns, ()):
                raise TruffleError(f"{error} {hint}") from None
            raise
        job = attendance.job
        bind(job, shell.user_ns, flags.out, flags.job)
        session.note_cell(lambda: attach(shell, job))
        hint = variable_hint(line, script, shell.user_ns, request.env)
        run = ShellRun(shell, job, background=flags.bg, note=attendance.note or hint)
        if flags.bg:
            JobView(shell).show(run, job.ended)
            yield None
        else:
            with CellView(shell).showing(run, attendance.over):
                yield attendance


def _request(session: Session, flags: Namespace, script: str) -> Request:
    if not script.strip():
        raise TruffleError("The cell is empty. Put the command on the lines below %%shell.")
    check_names(flags.out, flags.job)
    return Request(
        script=script,
        limits=session.settings.limits(grace=flags.grace),
        on=flags.on,
        timeout=flags.timeout,
        cwd=flags.cwd,
        env=dict(flags.env or ()) | variables(flags.var or (), session.shell.user_ns),
        log=flags.log,
        tty=flags.tty,
        stdin=flags.stdin,
        bg=flags.bg,
        no_raise=flags.no_raise,
        slots=flags.slots,
        keep=flags.keep,
        wants_result=bool(flags.out or flags.job),
        cell_id=Origin(session.shell).cell_id,
    )
