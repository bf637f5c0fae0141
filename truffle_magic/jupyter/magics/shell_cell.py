"""``%%shell``: one command, through the same scope, process and display code as an agent's."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs.options import check_names, variables
from truffle_magic.jobs.submission import Submission, bind
from truffle_magic.jupyter.magics.grammar import shell_flags
from truffle_magic.jupyter.magics.hints import variable_hint
from truffle_magic.jupyter.magics.job_runs import ShellRun
from truffle_magic.jupyter.magics.job_views import JobView, attach
from truffle_magic.jupyter.magics.reruns import submitted_once
from truffle_magic.jupyter.notebook_name import from_this_notebook
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.process.spec import CommandSpec


@contextmanager
def running_shell(session: Session, line: str, script: str) -> Iterator[Submission | None]:
    """Yields what the caller must wait for, unless the command runs in the background."""
    shell = session.shell
    with ExitStack() as stack:
        try:
            flags = shell_flags().read(line)
            spec = from_this_notebook(shell, _spec(session, flags, script))
            submission = stack.enter_context(submitted_once(session, spec))
        except TruffleError as error:
            if hint := variable_hint(line, "", shell.user_ns, ()):
                raise TruffleError(f"{error} {hint}") from None
            raise
        bind(submission.job, shell.user_ns, flags.out, flags.job)
        hint = variable_hint(line, script, shell.user_ns, spec.env)
        yield stack.enter_context(shown(session, submission, f"{submission.note} {hint}".strip()))


@contextmanager
def shown(session: Session, submission: Submission, note: str) -> Iterator[Submission | None]:
    job, shell = submission.job, session.shell
    session.note_cell(lambda: attach(session, job))
    run = ShellRun(shell, job, background=job.spec.bg, note=note)
    if job.spec.bg:
        JobView(session).show(run, job.ended)
        yield None
    else:
        with CellView(shell).showing(run, submission.over):
            yield submission


def _spec(session: Session, flags: Namespace, script: str) -> CommandSpec:
    if not script.strip():
        raise TruffleError("The cell is empty. Put the command on the lines below %%shell.")
    check_names(flags.out, flags.job)
    return CommandSpec.from_options(
        vars(flags),
        script=script,
        limits=session.settings.limits(grace=flags.grace),
        env=dict(flags.env or ()) | variables(flags.var or (), session.shell.user_ns),
        wants_result=bool(flags.out or flags.job),
        cell_id=Origin(session.shell).cell_id,
    )
