"""Starts a job for a cell or a call, and decides what an interrupt and a failure mean to it."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import anyio

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.options import option
from truffle_magic.jobs.registry import all_jobs, submit, will_start
from truffle_magic.jobs.waiting import wait_for
from truffle_magic.process.spec import CommandSpec
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

# Counted in steps, so that the thread which hears of a shutdown gets its turns at the GIL.
_DELAY_STEPS, _STEP_SECONDS = 10, 0.05

Stage = Callable[[AbortSignal], object]
"""Writes a job's `files`. That may take long, so it is done only for one that is to start."""


@dataclass(frozen=True)
class Submission:
    job: Job
    note: str
    """Why a kept job ran, or did not."""
    over: Milestone
    """The caller may go: the job has ended, or is being left to run on."""
    interrupts: Scope

    async def wait(self) -> None:
        """Cancelling the task is an interrupt, and is raised once the job has ended."""
        cancelled: asyncio.CancelledError | None = None
        while not self.over.reached:
            try:
                with anyio.CancelScope(shield=True):
                    await self.over.wait()
            except asyncio.CancelledError as error:
                self.interrupts.press()
                cancelled = error
        if cancelled:
            raise cancelled


@contextmanager
def submitted(
    spec: CommandSpec, is_shutting_down: Callable[[], bool], stage: Stage | None = None
) -> Iterator[Submission]:
    """Unless it is a background job, the block must wait, and then raises as the job deserves."""
    scope = Scope(spec.limits.grace)  # It lasts as long as the job is listed.
    interrupts = Scope(math.inf) if spec.keep else scope
    over = Milestone()
    with interruptible(interrupts):
        if stage and will_start(spec):
            stage(interrupts.signal)
        interrupts.signal.raise_if_aborted()
        job, note = submit(spec, scope)
        job.settled.then(over.reach)
        if spec.keep and not spec.bg:
            interrupts.add(_DelayedInterrupts(job, over, is_shutting_down))
        try:
            yield Submission(job, note, over, interrupts)
        except BaseException:
            if not spec.keep:
                scope.kill()  # Whatever went wrong, nothing may run on unseen.
            raise
    if interrupts.signal.aborted:
        raise Aborted
    if not spec.bg:
        raise_unless_it_went_well(job, spec)


def bind(job: Job, namespace: dict[str, Any], out: str | None, handle: str | None) -> None:
    """Until it ends, `out` is undefined, so that no earlier job's result can pass for its own."""
    if handle:
        namespace[handle] = job
    if not out:
        return
    variable = id(namespace), out
    for earlier in all_jobs(math.inf):
        earlier.out_variables.discard(variable)
    job.out_variables.add(variable)
    namespace.pop(out, None)

    def deliver() -> None:
        if variable in job.out_variables:
            namespace[out] = job.final_result()

    job.ended.then(deliver)


def raise_unless_it_went_well(job: Job, spec: CommandSpec) -> None:
    if (ending := job.exit) is None or ending.stopped or job.scope.signal.aborted:
        raise Aborted
    if job.problem:
        raise TruffleError(job.problem)
    if spec.no_raise:
        return
    if job.failure:
        raise TruffleError(job.failure)
    if ending.lost:
        raise TruffleError(
            f"Job {job.name} was lost, as in a reboot, so nobody knows how far it got. "
            "To start it anew, run this again."
        )
    if ending.timed_out:
        seconds = spec.timeout
        raise TruffleError(f"The command timed out after {seconds:g} s. Raise {option('timeout')}.")
    if ending.status:
        reason = f" ({ending.reason})" if ending.reason else ""
        raise TruffleError(
            f"The command ended with exit status {ending.status}{reason}. "
            f"To go on anyway, pass {option('no_raise', True)}."
        )


def stop_interrupted(jobs: Sequence[Job], is_shutting_down: Callable[[], bool]) -> None:
    """After an interrupt of code that waited for them. A restart spares the kept ones."""
    for _ in range(_DELAY_STEPS) if any(job.spec.keep for job in jobs) else ():
        time.sleep(_STEP_SECONDS)
        if is_shutting_down():
            return
    for job in reversed(jobs):  # Queued ones first, or they would take the slots that open.
        job.scope.signal.abort()
    try:
        wait_for([job.settled for job in jobs])
    except KeyboardInterrupt:
        for job in jobs:
            job.scope.kill()


class _DelayedInterrupts:
    """Passes an interrupt on to a kept job, unless the kernel's end follows on its heels.

    Jupyter starts every restart and shutdown with the same SIGINT that its stop button sends.
    """

    waiting = None

    def __init__(self, job: Job, over: Milestone, is_shutting_down: Callable[[], bool]) -> None:
        self._job, self._over, self._is_shutting_down = job, over, is_shutting_down
        self._presses: queue.SimpleQueue[bool | None] = queue.SimpleQueue()
        self._stopping_since = math.inf
        job.scope.signal.on_abort(self._note_stop)
        over.then(lambda: self._presses.put(None))
        threading.Thread(target=self._pass_on, name="truffle-interrupts", daemon=True).start()

    def end(self, grace: float) -> None:
        # One that comes with a click of Stop is the same press, and must not cut the grace short.
        after_a_click = time.monotonic() - self._stopping_since >= _DELAY_STEPS * _STEP_SECONDS
        self._presses.put(grace == 0 or after_a_click)

    async def settle(self) -> None:
        await self._over.wait()

    def _note_stop(self) -> None:
        self._stopping_since = time.monotonic()

    def _pass_on(self) -> None:
        while (kills := self._presses.get()) is not None:
            for _ in range(_DELAY_STEPS):
                if self._over.join(_STEP_SECONDS) or self._is_shutting_down():
                    self._over.reach()
                    return
            if kills:
                self._job.scope.kill()
            else:
                self._job.scope.signal.abort()
