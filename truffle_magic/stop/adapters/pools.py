"""The jobs that a scope submits to pools, and their end. A job is its submitter's, not the pool's.

A program may submit millions, so the path of one job is kept short.
"""

import atexit
import functools
import glob
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from multiprocessing.pool import Pool, ThreadPool
from pathlib import Path
from typing import Any
from weakref import WeakSet, ref

import psutil

from truffle_magic.compat.multiprocessing import batch_makers
from truffle_magic.core.patching import once_imported, wrapped
from truffle_magic.process.trees import MARK, Trees
from truffle_magic.stop.adapters import worker_job
from truffle_magic.stop.clock import process_clock
from truffle_magic.stop.owner import Ledger, Owner, acting, claim, current_owner, owner_of
from truffle_magic.stop.user_code import is_handling_a_stop

_FEW_FUTURES = 1024


class PoolJobs:
    def __init__(self, workers: Trees) -> None:
        self._workers = workers
        self._pools: WeakSet[Any] = WeakSet()
        self._futures: list[ref[Future[Any]]] = []
        self._prune_at = _FEW_FUTURES
        self._pruning = threading.Lock()
        self._address = ""
        self._ended = False

    def add_pool(self, pool: object) -> None:
        self._pools.add(pool)

    def add_future(self, future: Future[Any]) -> None:
        """A WeakSet would cost as much as a small job does."""
        futures = self._futures
        futures.append(ref(future))
        if len(futures) > self._prune_at and self._pruning.acquire(blocking=False):
            count = len(futures)  # Other threads may append meanwhile.
            futures[:count] = [each for each in futures[:count] if each()]
            self._prune_at = _FEW_FUTURES + 4 * len(futures)
            self._pruning.release()

    def address(self) -> str:
        """A pool sends jobs ahead to its workers, past any `cancel`. So the worker must check."""
        if not self._address:
            self._workers.since = min(self._workers.since, process_clock())
            self._address = os.path.join(_folder(), f"{MARK}={self._workers.env[MARK]}-")
            if self._ended:
                self._tell_workers()
        return self._address

    def end(self) -> None:
        """Queued jobs never start, and those that run in a process get a KeyboardInterrupt."""
        had_ended, self._ended = self._ended, True
        if self._address and not had_ended:
            self._tell_workers()
        for reference in self._futures.copy():
            if future := reference():
                future.cancel()

    def terminate_own_pools(self, seconds: float) -> None:
        """An open pool would replace its workers. Ending one can hang, if one died in a lock."""
        while self._pools:
            ender = threading.Thread(target=self._pools.pop().terminate, daemon=True)
            ender.start()
            ender.join(seconds)

    def busy_workers(self) -> list[int]:
        busy = []
        for pid, path in self._flag_files().items():
            with suppress(OSError, IndexError, psutil.Error):
                is_busy = Path(path).read_bytes()[worker_job.BUSY]
                if is_busy and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    busy.append(pid)
        return busy

    def close(self) -> None:
        for path in self._flag_files().values():
            with suppress(OSError):
                os.remove(path)

    def _tell_workers(self) -> None:
        with suppress(OSError):
            os.makedirs(_folder(), 0o700, exist_ok=True)
            Path(self._address + worker_job.STOP_FILE).touch()
        for path in self._flag_files().values():
            with suppress(OSError), open(path, "r+b", 0) as file:
                file.seek(worker_job.STOPPED)
                file.write(b"\1")
        if worker_job.BELL:
            for pid in self.busy_workers():
                with suppress(OSError):
                    os.kill(pid, worker_job.BELL)

    def _flag_files(self) -> dict[int, str]:
        paths = glob.glob(f"{glob.escape(self._address)}[0-9]*") if self._address else []
        return {int(path.removeprefix(self._address)): path for path in paths}


@functools.cache
def _folder() -> str:
    """It lasts as long as the kernel, since a stopped job may wait behind another cell's."""
    folder, maker = tempfile.mkdtemp(prefix="truffle-pools-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == maker:  # A forked worker inherits exit handlers.
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _stoppable_by(owner: Owner | None) -> Ledger | None:
    """None for a job that a clean-up submits, which is left to run."""
    ledger = owner.ledger if owner else None
    return None if ledger and ledger.scope.signal.aborted and is_handling_a_stop() else ledger


def _address_of(ledger: Ledger | None) -> str:
    return ledger.pools.address() if ledger else ""


def _run_in_thread(
    owner: Owner, is_stoppable: bool, job: Any, /, *args: Any, **options: Any
) -> Any:
    running: dict[int, object] = {}
    ledger, thread = owner.ledger, threading.get_ident()
    if ledger and is_stoppable:
        if ledger.scope.signal.aborted:
            raise worker_job.refusal()
        running = ledger.threads.jobs
    del ledger  # A long job must not keep it alive.
    token = acting.set(owner)
    running[thread] = job
    try:
        return job(*args, **options)
    finally:
        del running[thread]
        acting.reset(token)


def _submit_to_thread(submit: Any, pool: object, /, *call: Any, **options: Any) -> Any:
    owner = current_owner()
    # A subclass may send the job elsewhere, as InterpreterPoolExecutor does.
    if not (owner and call) or type(pool).__name__ == "InterpreterPoolExecutor":
        return submit(pool, *call, **options)
    ledger = _stoppable_by(owner)
    future = submit(pool, _run_in_thread, owner, ledger is not None, *call, **options)
    if ledger:
        ledger.pools.add_future(future)
    return future


def _open_executor(init: Any, pool: object, /, *args: Any, **options: Any) -> None:
    init(pool, *args, **options)
    claim(pool)


def _submit_to_process(submit: Any, pool: object, job: Any, /, *args: Any, **options: Any) -> Any:
    ledger, maker = _stoppable_by(current_owner()), owner_of(pool)
    address = _address_of(ledger)
    token = acting.set(maker)  # Its workers start with its first job, but are its maker's.
    try:
        future = submit(pool, worker_job.run, address, job, *args, **options)
    finally:
        acting.reset(token)
    # The scope's own pool will break, and Python 3.11 trips over a cancelled future when one does.
    if ledger and not (maker and maker.ledger is ledger):
        ledger.pools.add_future(future)
    return future


def _submit_to_loky(submit: Any, pool: object, /, fn: Any, *args: Any, **options: Any) -> Any:
    """Its futures are not cancelled: loky would trip over them as joblib shuts it down."""
    address = _address_of(_stoppable_by(current_owner()))
    return submit(pool, worker_job.run, address, fn, *args, **options)


def watching_joblib() -> AbstractContextManager[None]:
    """Its processes are run by loky, whose executor is no subclass of the standard one."""
    return once_imported(
        "joblib.externals.loky.process_executor",
        lambda loky: wrapped(loky.ProcessPoolExecutor, "submit", _submit_to_loky),
    )


def _open_pool(init: Any, pool: Pool, /, *args: Any, **options: Any) -> None:
    init(pool, *args, **options)
    owner = current_owner()
    if owner and owner.ledger:
        owner.ledger.pools.add_pool(pool)


def _for_pool(pool: Pool, job: Any) -> Any:
    owner = current_owner()
    ledger = _stoppable_by(owner)
    if not isinstance(pool, ThreadPool):
        return functools.partial(worker_job.run, _address_of(ledger), job)
    return functools.partial(_run_in_thread, owner, ledger is not None, job) if owner else job


def _apply(apply: Any, pool: Pool, /, func: Any, *args: Any, **options: Any) -> Any:
    return apply(pool, _for_pool(pool, func), *args, **options)


def _make_batches(make: Any, pool: Pool, result: object, job: Any, items: Iterable[Any]) -> Any:
    if isinstance(pool, ThreadPool):
        return make(pool, result, _for_pool(pool, job), items)

    address = _address_of(_stoppable_by(current_owner()))

    def addressed() -> Iterator[tuple[Any, ...]]:  # A partial is slower to pickle.
        for item in items:
            yield address, job, item

    return make(pool, result, worker_job.run_item, addressed())


def wrappers() -> list[tuple[object, str, Callable[..., Any]]]:
    return [
        (ThreadPoolExecutor, "submit", _submit_to_thread),
        (ProcessPoolExecutor, "__init__", _open_executor),
        (ProcessPoolExecutor, "submit", _submit_to_process),
        (Pool, "__init__", _open_pool),
        (Pool, "apply_async", _apply),
        *((Pool, name, _make_batches) for name in batch_makers()),
    ]
