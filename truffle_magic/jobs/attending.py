"""Starts a job for a cell or a call, and decides what an interrupt and a failure mean to it."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.request import Request, option
from truffle_magic.jobs.starting import submit
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

# Counted in steps, so that the thread which hears of a shutdown gets its turns at the GIL.
_DOUBT_STEPS, _STEP_SECONDS = 10, 0.05


@dataclass(frozen=True)
class Attendance:
    job: Job
    note: str
    """Says so if it is a kept job that was there already."""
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
def attending(request: Request, is_shutting_down: Callable[[], bool]) -> Iterator[Attendance]:
    """Unless it is a background job, the block must wait, and then raises as the job deserves."""
    scope = Scope(request.limits.grace)  # It lasts as long as the job is listed.
    interrupts = Scope(math.inf) if request.keep else scope
    over = Milestone()
    with interruptible(interrupts):
        interrupts.signal.raise_if_aborted()
        job, note = submit(request, scope)
        job.settled.then(over.reach)
        if request.keep and not request.bg:
            interrupts.add(_DoubtedInterrupts(job, over, is_shutting_down))
        try:
            yield Attendance(job, note, over, interrupts)
        except BaseException:
            if not request.keep:
                scope.kill()  # Whatever went wrong, nothing may run on unseen.
            raise
    if interrupts.signal.aborted:
        raise Aborted
    if not request.bg:
        _raise_unless_it_went_well(job, request)


def _raise_unless_it_went_well(job: Job, request: Request) -> None:
    if (ending := job.exit) is None or ending.stopped or job.scope.signal.aborted:
        raise Aborted
    if job.problem:
        raise TruffleError(job.problem)
    if request.no_raise:
        return
    if ending.lost:
        raise TruffleError(
            f"Job {job.name} was lost, as in a reboot, so nobody knows how far it got. "
            "To start it anew, run this again."
        )
    if ending.timed_out:
        seconds = request.timeout
        raise TruffleError(f"The command timed out after {seconds:g} s. Raise {option('timeout')}.")
    if ending.status:
        reason = f" ({ending.reason})" if ending.reason else ""
        raise TruffleError(
            f"The command ended with exit status {ending.status}{reason}. "
            f"To go on anyway, pass {option('no_raise', True)}."
        )


class _DoubtedInterrupts:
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
        after_a_click = time.monotonic() - self._stopping_since >= _DOUBT_STEPS * _STEP_SECONDS
        self._presses.put(grace == 0 or after_a_click)

    async def settle(self) -> None:
        await self._over.wait()

    def _note_stop(self) -> None:
        self._stopping_since = time.monotonic()

    def _pass_on(self) -> None:
        while (kills := self._presses.get()) is not None:
            for _ in range(_DOUBT_STEPS):
                if self._over.join(_STEP_SECONDS) or self._is_shutting_down():
                    self._over.reach()
                    return
            self._job.scope.kill() if kills else self._job.scope.signal.abort()
