"""The one queue that all jobs with a limit share."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs.job import Job
from truffle_magic.stop.owner import acting_for


class Slots:
    """A job starts once it is first in line, and fewer are running than its own limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: deque[tuple[Job, Callable[[], object]]] = deque()
        self._running: list[Job] = []
        # A stop may come in a signal handler, where only this kind of queue is safe.
        self._changes: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def enter(self, job: Job, start: Callable[[], object]) -> None:
        """Call `start` now if there is room, and otherwise later on another thread."""
        with self._lock:
            if self._line or not self._has_room(job):
                self._line.append((job, start))
            else:
                self._start(job, start)
            if self._line and not self._thread:
                self._thread = threading.Thread(target=self._serve, name="truffle-queue")
                self._thread.daemon = True
                self._thread.start()
        job.ended.then(self._changed)
        job.scope.signal.on_abort(self._changed)

    def count(self, job: Job) -> None:
        """For one that was running already."""
        with self._lock:
            if job.exit or job in self._running:
                return
            if job.slot is None:
                job.slot = self._free_slot()
            self._running.append(job)
        job.ended.then(self._changed)

    def _start(self, job: Job, start: Callable[[], object]) -> None:
        job.slot = self._free_slot()
        start()
        self._running.append(job)

    def _free_slot(self) -> int:
        taken = {job.slot for job in self._running if not job.ended.reached}
        return next(slot for slot in itertools.count() if slot not in taken)

    def _changed(self) -> None:
        self._changes.put(None)

    def _has_room(self, job: Job) -> bool:
        self._running = [each for each in self._running if not each.ended.reached]
        return len(self._running) < (job.spec.slots or 0)

    def _serve(self) -> None:
        with acting_for(None):  # The thread outlasts whichever call happened to start it.
            while self._thread is threading.current_thread():
                self._changes.get()
                for job, problem in self._advance():
                    job.end_unstarted(problem)

    def _advance(self) -> list[tuple[Job, str]]:
        """Returns the jobs that will never start, each with its fault if it was not stopped."""
        dropped = []
        with self._lock:
            waiting, self._line = self._line, deque()
            for job, start in waiting:
                if job.scope.signal.aborted:
                    dropped.append((job, ""))
                elif self._line or not self._has_room(job):
                    self._line.append((job, start))
                else:
                    try:
                        self._start(job, start)
                    except Exception as error:  # One bad job must not hold up the rest.
                        named = isinstance(error, TruffleError)
                        dropped.append((job, str(error) if named else repr(error)))
            if not self._line:
                self._thread = None
        return dropped
