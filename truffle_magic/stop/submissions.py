"""Sees each job as it is submitted to a pool. A job is its submitter's, whoever made the pool."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import Pool, ThreadPool
from typing import Any
from weakref import WeakKeyDictionary

from truffle_magic.compat.multiprocessing import batch_makers
from truffle_magic.stop.names import name_of
from truffle_magic.stop.owner import Ledger, Owner, acting_for, current_ledger, current_owner
from truffle_magic.stop.user_code import is_handling_a_stop
from truffle_magic.stop.worker_job import refusal

_makers: WeakKeyDictionary[object, Owner] = WeakKeyDictionary()


def _stoppable_by() -> Ledger | None:
    """None for a job that a clean-up submits, which is left to run."""
    ledger = current_ledger()
    return None if ledger and ledger.scope.signal.aborted and is_handling_a_stop() else ledger


def _for_thread(job: Any) -> Any:
    owner, ledger = current_owner(), _stoppable_by()
    signal, threads = (ledger.scope.signal, ledger.threads) if ledger else (None, None)

    def run(*args: Any, **options: Any) -> Any:
        with acting_for(owner):
            if not (signal and threads):
                return job(*args, **options)
            with threads.borrowing(name_of(job)):
                if signal.aborted:
                    raise refusal()
                return job(*args, **options)

    return run


def _submit_to_thread(submit: Any, pool: object, job: Any, /, *args: Any, **options: Any) -> Any:
    # A subclass may send the job elsewhere, as InterpreterPoolExecutor does.
    if not current_owner() or type(pool).__name__ == "InterpreterPoolExecutor":
        return submit(pool, job, *args, **options)
    ledger, job = _stoppable_by(), _for_thread(job)
    with acting_for(None):  # The pool's threads are nobody's.
        future = submit(pool, job, *args, **options)
    if ledger:
        ledger.jobs.add(future)
    return future


def _open_executor(init: Any, pool: object, /, *args: Any, **options: Any) -> None:
    init(pool, *args, **options)
    if owner := current_owner():
        _makers[pool] = owner


def _submit_to_process(submit: Any, pool: object, job: Any, /, *args: Any, **options: Any) -> Any:
    ledger, maker = _stoppable_by(), _makers.get(pool)
    job = ledger.jobs.for_process(job) if ledger else job
    with acting_for(maker):  # Its workers start with its first job, but are its maker's.
        future = submit(pool, job, *args, **options)
    # The scope's own pool will break, and Python 3.11 trips over a cancelled future when one does.
    if ledger and not (maker and maker.ledger is ledger):
        ledger.jobs.add(future)
    return future


def _open_pool(init: Any, pool: Pool, /, *args: Any, **options: Any) -> None:
    init(pool, *args, **options)
    if ledger := current_ledger():
        ledger.add_pool(pool)


def _for_pool(pool: Pool, job: Any) -> Any:
    if isinstance(pool, ThreadPool):
        return _for_thread(job) if current_owner() else job
    return ledger.jobs.for_process(job) if (ledger := _stoppable_by()) else job


def _apply(apply: Any, pool: Pool, /, func: Any, *args: Any, **options: Any) -> Any:
    return apply(pool, _for_pool(pool, func), *args, **options)


def _make_batches(make: Any, pool: Pool, result: object, job: Any, *args: Any) -> Any:
    return make(pool, result, _for_pool(pool, job), *args)


def wrappers() -> list[tuple[object, str, Callable[..., Any]]]:
    return [
        (ThreadPoolExecutor, "submit", _submit_to_thread),
        (ProcessPoolExecutor, "__init__", _open_executor),
        (ProcessPoolExecutor, "submit", _submit_to_process),
        (Pool, "__init__", _open_pool),
        (Pool, "apply_async", _apply),
        *((Pool, name, _make_batches) for name in batch_makers()),
    ]
