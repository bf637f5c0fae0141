"""`truffle_magic.shell`: ``%%shell`` as a function. In a plain script it imports no IPython."""

from __future__ import annotations

import os
import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from truffle_magic.core.errors import TruffleError, advising_a_script
from truffle_magic.core.limits import Limits
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.options import as_number, as_text, check_names, variables
from truffle_magic.jobs.result import ShellResult
from truffle_magic.jobs.submission import Stage, Submission, bind, submitted
from truffle_magic.process.spec import CommandSpec

if TYPE_CHECKING:
    from truffle_magic.jupyter.session import Session

_Path = str | os.PathLike[str]


def shell(
    script: str,
    *,
    on: str | None = None,
    timeout: float | None = None,
    grace: float | None = None,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, object] | None = None,
    var: str | Iterable[str] = (),
    out: str | None = None,
    job: str | None = None,
    no_raise: bool = False,
    log: str | os.PathLike[str] | None = None,
    tty: bool = False,
    stdin: bool = False,
    bg: bool = False,
    slots: int | None = None,
    keep: str | None = None,
    needs: _Path | Iterable[_Path] = (),
    makes: _Path | Iterable[_Path] = (),
    fresh: bool = False,
) -> Any:
    """Run `script` in bash, as ``%%shell`` does with the flags of the same names.

    Returns its result, or with ``bg=True`` a handle at once. Pass values through `env`, as in
    ``shell('train.py --lr "$LR"', env={"LR": 0.1})``, so that bash never takes them for syntax.
    """
    keywords = dict(locals())
    caller, session = sys._getframe(1), current_session()
    with advising_a_script():
        if not isinstance(script, str):
            raise TruffleError(f"shell() takes one string of bash, not a {type(script).__name__}.")
        if not script.strip():
            raise TruffleError("shell() was given no command. Pass it one string of bash.")
        if not isinstance(env or {}, Mapping):
            raise TruffleError("env is not a dictionary. Pass it as {'NAME': value}.")
        check_names(out, job)
        passed = {
            str(name): as_text(value, f"env[{name!r}]") for name, value in (env or {}).items()
        }
        names = [var] if isinstance(var, str) else var
        limits = session.settings.limits() if session else Limits()
        if grace is not None:
            limits = replace(limits, grace=as_number("grace", grace, zero=True))
        for name in ("on", "cwd", "log", "keep"):
            if keywords[name] is not None:
                keywords[name] = as_text(keywords[name], name)
        spec = CommandSpec.from_options(
            keywords,
            limits=limits,
            timeout=None if timeout is None else as_number("timeout", timeout),
            env=passed | variables(names, ChainMap(caller.f_locals, caller.f_globals)),
            slots=None if slots is None else int(as_number("slots", slots, whole=True)),
            needs=_paths("needs", needs),
            makes=_paths("makes", makes),
            wants_result=True,
        )
        if session:
            return _run_in_cell(session, spec, caller.f_globals, out, job)
        return _run_in_script(spec, caller.f_globals, out, job)


def _run_in_script(
    spec: CommandSpec, namespace: dict[str, Any], out: str | None, handle: str | None
) -> Job | ShellResult:
    job = None
    try:
        with submitted(spec, lambda: False) as submission:
            job = submission.job
            bind(job, namespace, out, handle)
            job.in_a_script = True
            if not spec.bg:
                submission.over.join()
                job.mark_seen()
    except TruffleError as error:
        # No cell shows what it printed.
        if job and job.command and job.last_line and not job.problem:
            raise TruffleError(f"{error} Its last line was: {job.last_line}") from None
        raise
    return job if spec.bg else job.final_result()


def _run_in_cell(
    session: Session,
    spec: CommandSpec,
    namespace: dict[str, Any],
    out: str | None,
    handle: str | None,
) -> Job | ShellResult:
    from truffle_magic.jupyter.magics.job_runs import ShellRun
    from truffle_magic.jupyter.magics.job_views import JobView

    with submitted_from_code(session, spec) as submission:
        job = submission.job
        bind(job, namespace, out, handle)
        if not spec.bg:
            run = ShellRun(session.shell, job, background=False, note=submission.note)
            JobView(session).stay(run, job, submission.over)
    return job if spec.bg else job.final_result()


@contextmanager
def submitted_from_code(
    session: Session, spec: CommandSpec, stage: Stage | None = None
) -> Iterator[Submission]:
    """After the block, a background job joins its cell's sweep."""
    from truffle_magic.jupyter.magics import sweep
    from truffle_magic.jupyter.magics.job_views import attach
    from truffle_magic.jupyter.magics.reruns import submitted_once
    from truffle_magic.jupyter.notebook_name import from_this_notebook
    from truffle_magic.jupyter.views.origin import Origin

    ipython = session.shell
    sweep.raise_if_stopped(ipython)
    spec = from_this_notebook(ipython, replace(spec, cell_id=Origin(ipython).cell_id))
    with submitted_once(session, spec, stage) as submission:
        session.note_cell(lambda: attach(session, submission.job))
        yield submission
        if spec.bg:
            sweep.show_in_sweep(session, submission.job)


def current_session() -> Session | None:
    """In IPython it loads the extension, without which neither Stop nor %truffle would work."""
    if (module := sys.modules.get("IPython")) is None or (ipython := module.get_ipython()) is None:
        return None
    if "TruffleMagics" not in ipython.magics_manager.registry:
        ipython.extension_manager.load_extension("truffle_magic")
    session: Session = ipython.magics_manager.registry["TruffleMagics"].session
    return session


def _paths(name: str, given: object) -> list[str]:
    if given is None:
        return []
    paths = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    return [as_text(path, name) for path in paths]
