"""The processes, pools and tasks that one call starts, and their end on a stop."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.pool import Pool
from typing import Any

from truffle_magic.process.offspring import Offspring
from truffle_magic.stop.dask_work import is_cluster_process

_SECONDS_FOR_POOLS = 0.25


class Started:
    def __init__(self, names: dict[str, Any], owns_caller: Callable[[], bool]) -> None:
        self._names, self._owns_caller = names, owns_caller
        self._offspring = Offspring()
        self._pools: weakref.WeakSet[Pool] = weakref.WeakSet()
        self._tasks: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()

    @contextmanager
    def watching(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        make_pool, make_task = Pool.__init__, loop.get_task_factory()

        def new_pool(pool: Pool, *args: Any, **options: Any) -> None:
            make_pool(pool, *args, **options)
            if self._owns_caller():
                self._pools.add(pool)

        def new_task(loop: Any, coroutine: Any, **options: Any) -> Any:
            frame = getattr(coroutine, "cr_frame", None)
            # Not a library's task, which may serve a client from an earlier cell.
            if not (frame and frame.f_globals is self._names and self._owns_caller()):
                if make_task:
                    return make_task(loop, coroutine, **options)
                return asyncio.Task(coroutine, loop=loop, **options)
            task = asyncio.Task(_without_exit(coroutine), loop=loop, **options)
            task.add_done_callback(lambda _: coroutine.close())  # It may never have started.
            self._tasks.add(task)
            return task

        with ExitStack() as undo:
            undo.callback(self._offspring.close)
            undo.callback(setattr, Pool, "__init__", make_pool)
            undo.callback(loop.set_task_factory, make_task)
            Pool.__init__ = new_pool  # type: ignore[assignment, method-assign]
            loop.set_task_factory(new_task)
            yield

    def cancel_tasks(self) -> None:
        for task in list(self._tasks):
            task.cancel()

    def end_processes(self) -> None:
        """Blocks until they are gone."""
        # An open pool would replace its workers. Ending one can hang, if a worker died in a lock.
        enders = [threading.Thread(target=p.terminate, daemon=True) for p in list(self._pools)]
        self._pools.clear()
        for ender in enders:
            ender.start()
            ender.join(_SECONDS_FOR_POOLS)
        self._offspring.end(spare=is_cluster_process)


async def _without_exit(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:  # These would end the kernel's event loop.
        raise RuntimeError(f"A task raised {error!r}") from None
