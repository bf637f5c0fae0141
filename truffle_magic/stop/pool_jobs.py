"""The jobs that one scope submits to pools, whoever made those, and their end."""

import atexit
import functools
import glob
import os
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import psutil

from truffle_magic.process.trees import Trees
from truffle_magic.stop import worker_job
from truffle_magic.stop.clock import process_clock


class PoolJobs:
    def __init__(self, workers: Trees) -> None:
        self._workers = workers
        self._futures: WeakKeyDictionary[Future[Any], None] = WeakKeyDictionary()
        self._prefix: str | None = None
        self._ended = False

    def add(self, future: Future[Any]) -> None:
        self._futures[future] = None

    def for_process(self, job: Callable[..., Any]) -> Callable[..., Any]:
        """A pool sends jobs ahead to its workers, past any `cancel`. So the worker must check."""
        if self._prefix is None:
            self._workers.since = min(self._workers.since, process_clock())
            self._prefix = os.path.join(_folder(), f"{os.urandom(8).hex()}-")
            if self._ended:
                self.end()
        return functools.partial(worker_job.run, self._prefix, self._workers.env, job)

    def end(self) -> None:
        """Queued jobs never start, and those that run in a process get a KeyboardInterrupt."""
        had_ended, self._ended = self._ended, True
        sign = Path(f"{self._prefix}{worker_job.STOPPED}")
        if self._prefix and not (had_ended and sign.exists()):
            with suppress(OSError):
                sign.parent.mkdir(0o700, exist_ok=True)
                sign.touch()
            for pid in self.busy_workers() if worker_job.BELL else ():
                with suppress(OSError):
                    os.kill(pid, worker_job.BELL or 0)
        for reference in self._futures.keyrefs():
            if future := reference():
                future.cancel()

    def busy_workers(self) -> list[int]:
        if self._prefix is None:
            return []
        signs = glob.glob(f"{glob.escape(self._prefix)}[0-9]*")
        return list(filter(_lives, (int(sign.removeprefix(self._prefix)) for sign in signs)))


def _lives(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@functools.cache
def _folder() -> str:
    """It lasts as long as the kernel, since a stopped job may wait behind another cell's."""
    folder = tempfile.mkdtemp(prefix="truffle-pools-")
    atexit.register(_remove, folder, os.getpid())
    return folder


def _remove(folder: str, maker: int) -> None:
    if os.getpid() == maker:  # A forked worker inherits exit handlers.
        shutil.rmtree(folder, ignore_errors=True)
