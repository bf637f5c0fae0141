"""`truffle_magic.Executor`: functions as jobs. In a plain script it imports no IPython."""

from __future__ import annotations

import concurrent.futures
import functools
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError, advising_a_script
from truffle_magic.core.limits import Limits
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.text import one_line
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.options import as_number, as_text
from truffle_magic.jobs.python.inputs import Inputs
from truffle_magic.jobs.python.task import Task, collect
from truffle_magic.jobs.python.worker.run import ARGUMENT, CALLED, RAISED, RETURNED
from truffle_magic.jobs.submission import (
    Submission,
    raise_unless_it_went_well,
    stop_interrupted,
    submitted,
)
from truffle_magic.jobs.waiting import wait_for
from truffle_magic.jupyter.magics.shell_call import current_session, submitted_from_code
from truffle_magic.process.backends import backend_for
from truffle_magic.process.kept.directory import check_name
from truffle_magic.process.spec import CommandSpec, short_hash
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

P = ParamSpec("P")
T = TypeVar("T")

_KEEP_CHARS = 40


class Executor(concurrent.futures.Executor):
    """Runs each call in a process of its own, as a job. The keywords are the flags of ``%%job``.

    `slots` is how many run at once: by default as many as there are cores, and on Slurm any number.
    With `keep`, the calls outlive the kernel, and one that has succeeded is not made again.
    `sbatch` holds Slurm's options, as in ``"--gres=gpu:1 --time=2:00:00"``.
    """

    def __init__(
        self,
        slots: int | None = None,
        on: str | None = None,
        keep: str | None = None,
        *,
        python: str | os.PathLike[str] | None = None,
        sbatch: str = "",
        timeout: float | None = None,
        grace: float | None = None,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, object] | None = None,
        fresh: bool = False,
        max_input_bytes: int | None = None,
    ) -> None:
        self._session = session = current_session()
        with advising_a_script():
            backend_for(on)
            limits = session.settings.limits() if session else Limits()
            if grace is not None:
                limits = replace(limits, grace=as_number("grace", grace, zero=True))
            if slots is None and on != "slurm":
                slots = os.cpu_count()
            if keep is not None:
                check_name(keep := as_text(keep, "keep")[:_KEEP_CHARS])
            self._spec = CommandSpec(
                script=f"#SBATCH {one_line(sbatch, 10_000)}\n" if sbatch else "",
                on=on,
                cwd=None if cwd is None else as_text(cwd, "cwd"),
                env={name: as_text(each, f"env[{name!r}]") for name, each in (env or {}).items()},
                timeout=None if timeout is None else as_number("timeout", timeout),
                limits=replace(limits, max_input_bytes=max_input_bytes or limits.max_input_bytes),
                slots=None if slots is None else int(as_number("slots", slots, whole=True)),
                keep=keep,
                fresh=fresh,
                bg=True,
                is_pure=True,
            )
        self._python = None if python is None else as_text(python, "python")
        self._unfinished: dict[_Future[Any], None] = {}
        self._written: dict[object, str] = {}
        self._alike = Counter[str]()
        self._is_shut_down = False

    def submit(
        self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> concurrent.futures.Future[T]:
        """The function and its arguments are pickled at once. The future's `job` is its handle."""
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        with advising_a_script(), self._stopping_on_interrupt():
            task = self._task(fn, {**dict(enumerate(args, 1)), **kwargs})
            with task.following(self._submitted(task)) as submission:
                future = _Future[T](submission.job, self._stopping_on_interrupt)
                self._unfinished[future] = None
                future.job.ended.then(functools.partial(self._finish, future))
        if not self._session:
            self._outlast_the_script()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_shut_down = True
        futures = list(self._unfinished)
        for future in reversed(futures) if cancel_futures else ():
            future.cancel()
        if wait:
            with self._stopping_on_interrupt():
                wait_for([future.job.settled for future in futures])

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt | Aborted):
            self._is_shut_down = True
            self._stop()
        else:
            self.shutdown()

    def _task(self, function: object, arguments: dict[Any, object]) -> Task:
        spec = self._spec
        with Scope() as scope, interruptible(scope):
            hidden = self._session.shell.user_ns_hidden if self._session else {}
            inputs = Inputs(spec.limits, scope.signal, hidden=hidden)
            inputs.add({CALLED: function} | {f"{ARGUMENT}{k}": v for k, v in arguments.items()})
            digests = inputs.digests(inputs.values)
        keep = None
        if spec.keep:  # By all that the result depends on, so that no stale one is ever loaded.
            key = short_hash(repr([sorted(digests.items()), spec.script, spec.env, spec.cwd]))[:12]
            self._alike[key] += 1
            keep = f"{spec.keep}-{key}" + (f"-{n}" if (n := self._alike[key]) > 1 else "")
        script = spec.script + _as_typed(function, arguments)
        spec = replace(spec, script=script, keep=keep, inputs=digests)
        return Task(
            spec, inputs, self._python, {"packages": [], "imports": []}, written=self._written
        )

    def _submitted(self, task: Task) -> AbstractContextManager[Submission]:
        if self._session:
            return submitted_from_code(self._session, task.spec, task.stage)
        return submitted(task.spec, lambda: False, task.stage)

    def _finish(self, future: _Future[Any]) -> None:
        job = future.job
        try:
            with advising_a_script():
                value = _value_of(job)
        except BaseException as error:
            settle: Callable[[], None] = functools.partial(future.set_exception, error)
        else:
            settle = functools.partial(future.set_result, value)
        if not self._session:  # No cell shows it.
            job.mark_seen()
            sys.stdout.write(job.whole_log() if job.command and not job.failed else "")
        self._unfinished.pop(future, None)
        if future.set_running_or_notify_cancel():
            settle()

    @contextmanager
    def _stopping_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, Aborted):
            self._stop()
            raise

    def _stop(self) -> None:
        shell = self._session and self._session.shell
        jobs = [future.job for future in list(self._unfinished)]
        stop_interrupted(jobs, lambda: bool(shell and shell.exit_now))

    def _outlast_the_script(self) -> None:
        """As with any executor, a script does not end before its calls have."""
        if len(self._unfinished) == 1:
            threading.Thread(target=self._wait_for_all, name="truffle-executor").start()

    def _wait_for_all(self) -> None:
        while futures := list(self._unfinished):
            futures[-1].job.settled.join()


class _Future(concurrent.futures.Future[T]):
    def __init__(self, job: Job, stopping_on_interrupt: Callable[[], Any]) -> None:
        super().__init__()
        self.job, self._stopping_on_interrupt = job, stopping_on_interrupt

    def running(self) -> bool:
        return bool(self.job.command) and not self.done()

    def cancel(self) -> bool:
        """Only while it is queued. To end one that runs, call ``job.stop()``."""
        if self.job.command or not super().cancel():
            return False
        self.job.scope.signal.abort()
        return True

    def result(self, timeout: float | None = None) -> T:
        if not self.done():
            done = Milestone()
            self.add_done_callback(lambda _: done.reach())
            with self._stopping_on_interrupt():
                wait_for([done], timeout)
        return super().result(0)


def _value_of(job: Job) -> object:
    returned = collect(job)
    was_ended = job.exit and (job.exit.stopped or job.exit.timed_out)
    if RETURNED in returned.values and not was_ended:
        return returned.values[RETURNED]
    if isinstance(error := returned.values.get(RAISED), Exception) and not was_ended:
        raise error
    raise_unless_it_went_well(job, job.spec)
    why = (returned.lost | returned.unloaded).get(RETURNED, "")
    job.failure = job.mask(f"The result of job {job.name} could not come back ({one_line(why)}).")
    raise TruffleError(f"{job.failure} Return plain data, or write it to a file.")


def _as_typed(function: object, arguments: Mapping[object, object]) -> str:
    """For lists of jobs. It must be the same in every kernel, so it shows only plain values."""
    words = [
        _shown(value) if isinstance(name, int) else f"{name}={_shown(value)}"
        for name, value in arguments.items()
    ]
    name = getattr(function, "__name__", None) or getattr(
        getattr(function, "func", None), "__name__", type(function).__name__
    )
    return f"{name}({', '.join(words)})"


def _shown(value: object) -> str:
    inside = [value]
    if type(value) is dict:
        inside = [*value, *value.values()]
    elif type(value) is list or type(value) is tuple:
        inside = [*value]
    if len(inside) <= 20 and all(isinstance(x, int | float | str | None) for x in inside):
        return one_line(repr(value), 200)
    return f"<{type(value).__name__}>"
