"""``%%job``: a Python cell as a job, through the same path and the same view as ``%%shell``."""

import weakref
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from IPython.core.inputtransformer2 import TransformerManager

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.python.delivery import Meanwhile, deliver
from truffle_magic.jobs.python.inputs import Inputs
from truffle_magic.jobs.python.names import Names, names_in
from truffle_magic.jobs.python.task import Task
from truffle_magic.jobs.submission import Submission, bind
from truffle_magic.jupyter.magics.grammar import job_flags
from truffle_magic.jupyter.magics.reruns import submitted_once
from truffle_magic.jupyter.magics.shell_cell import shown
from truffle_magic.jupyter.notebook_name import from_this_notebook
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope
from truffle_magic.undo.lineage import statements_of

_awaited: weakref.WeakKeyDictionary[Job, Callable[[], object]] = weakref.WeakKeyDictionary()
"""For each job, the way to call off its delivery, so that only its cell's latest run gets it."""


@contextmanager
def running_job(session: Session, line: str, source: str) -> Iterator[Submission | None]:
    """Yields what the caller must wait for, unless the cell runs in the background."""
    flags = job_flags().read(line)
    names = _study(source)
    if flags.job in names.reads | names.binds:
        raise TruffleError(f"--job {flags.job}: the cell uses that variable. Give another name.")
    with Scope() as scope, interruptible(scope):
        task, meanwhile = _task(session, flags, source, names, scope)
    with task.following(submitted_once(session, task.spec, task.stage)) as submission:
        job = submission.job
        bind(job, session.shell.user_ns, None, flags.job)
        if flags.keep or job not in _awaited:
            if call_off := _awaited.get(job):
                call_off()
            delivery = partial(deliver, job, flags.out or (), meanwhile, task.spec.inputs)
            _awaited[job] = job.ended.then(delivery)
        with shown(session, submission, submission.note) as awaited:
            yield awaited


def _study(source: str) -> Names:
    if not source.strip():
        raise TruffleError("The cell is empty. Put the Python on the lines below %%job.")
    try:
        return names_in(TransformerManager().transform_cell(source))
    except (SyntaxError, ValueError) as error:
        what = getattr(error, "msg", error)
        blank = len(source) - len(source.lstrip())
        number = (getattr(error, "lineno", 0) or 1) + source[:blank].count("\n")
        code = one_line("".join(source.splitlines()[number - 1 : number]), 100)
        raise TruffleError(
            f"SyntaxError on line {number + 1}: {what}: {code}. Nothing was started."
        ) from None


def _task(
    session: Session, flags: Namespace, source: str, names: Names, scope: Scope
) -> tuple[Task, Meanwhile | None]:
    shell, limits = session.shell, session.settings.limits(grace=flags.grace)
    inputs = Inputs(limits, scope.signal, hidden=shell.user_ns_hidden)
    by_hand = set(flags.inputs or ())
    for name in sorted(by_hand - shell.user_ns.keys()):
        raise TruffleError(f"--in {name}: there is no such variable. Run the cell that makes it.")
    unsure = (names.in_text - names.reads) | (names.binds - names.reads)
    inputs.add(inputs.variables(names.reads | names.in_text | by_hand), unsure - by_hand)
    inputs.add_other_names()
    digests = inputs.digests(inputs.values) if flags.keep or flags.bg else {}
    spec = CommandSpec.from_options(
        vars(flags),
        script=source,
        limits=limits,
        env=dict(flags.env or ()),
        inputs=digests,
        wants_result=bool(flags.job),
        cell_id=Origin(shell).cell_id,
    )
    # So that a traceback numbers the lines as the page does.
    cell = source if source.lstrip().startswith("%%") else f"# %%job\n{source}"
    work = {"cell": cell, "out": flags.out, "assigns": sorted(names.assigns)}
    work["imports"] = sorted(names.imports)
    work["packages"] = sorted({"IPython", *(names.imports if flags.on or flags.python else ())})
    task = Task(from_this_notebook(shell, spec), inputs, flags.python, work, names.code)
    if not flags.bg:
        return task, None
    in_danger = inputs.digests(inputs.variables(names.binds - digests.keys()))
    return task, Meanwhile(digests | in_danger, _assigned_from_now(session))


def _assigned_from_now(session: Session) -> Callable[[], set[str]]:
    start = len(session.record.executions)

    def assigned() -> set[str]:
        ended = session.record.ended(start)  # Another job may yet have to assign anything.
        later = (each for each in ended if not each.source.lstrip().startswith("%%job"))
        return {name for each in later for s in statements_of(each) for name in s.binds}

    return assigned
