"""All that the user's code starts or hands off within one scope, and its end."""

import _thread
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

import psutil

from truffle_magic.compat.dask import cluster_processes
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Waiting
from truffle_magic.process.detached import detached_from
from truffle_magic.process.landlock import Paths
from truffle_magic.process.trees import MARK, Trees
from truffle_magic.stop import spawn_hooks
from truffle_magic.stop.adapters.dask import release_futures
from truffle_magic.stop.adapters.pools import PoolJobs
from truffle_magic.stop.adapters.queries import Queries
from truffle_magic.stop.callbacks import Callbacks
from truffle_magic.stop.owner import Owner, acting_for
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.signal_probe import DescendantsProbe, GroupProbe, Heard, start_probe
from truffle_magic.stop.threads import Threads, still_running
from truffle_magic.stop.user_code import is_handling_a_stop

_SECONDS_FOR_POOLS = 0.25
_SECONDS_FOR_THREADS = 0.25
_POLL_SECONDS = 0.002
# Later pools rely on the first two, and our own keepers answer to scopes of their own.
_SHARED = ("resource_tracker import main", "forkserver import main", str(Path(__file__).parents[1]))


class Children:
    """Ends them from a thread, since the code may be blocked on the very processes that must go."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.writable: Paths | None = None
        self.threads, self.callbacks = Threads(), Callbacks(scope)
        self._programs, self._workers, self._clean_ups = Trees(), Trees(), Trees()
        self.pools = PoolJobs(self._workers)
        self._notes: list[str] = []
        self._running: list[str] = []
        self._dask_tasks: list[str] = []
        self._closed, self._has_spawned = Milestone(), False
        self._watching_queries = threading.Lock()
        self._at_press: list[tuple[FrameType, int]] = []
        self._patience: float | None = None
        """Until when threads may end by themselves before they are named."""
        self._searches: set[spawn_hooks.Unseen] = set()
        self._owners: list[Owner] = []
        self._probe: GroupProbe | DescendantsProbe | None = None
        self._wants_probe = os.name == "posix"
        self._pid: int | None = None
        """Ours, from the first owner until the scope closes."""
        self._lock, self._one_round = threading.Lock(), threading.Lock()

    @contextmanager
    def owning(self) -> Iterator[Owner]:
        """Whatever the block starts, itself or through its tasks and threads, is entered here."""
        with self._lock:
            if self._pid is None:
                self.scope.hold(self._serving())
        unseen, owner = spawn_hooks.Unseen(), Owner(self if self._pid else None)
        self._searches.add(unseen)
        self._owners.append(owner)
        try:
            with acting_for(owner), self.threads.borrowing():
                yield owner
        finally:
            unseen.add_to(self._programs)
            self._searches.remove(unseen)
            if self.scope.signal.aborted:
                self._dask_tasks += release_futures(owner)
            owner.dask_clients.clear()

    @property
    def notes(self) -> list[str]:
        """For the user and the model, once a stop has settled."""
        return list(dict.fromkeys([*self._notes, *self.callbacks.failures, *self._running]))

    @property
    def is_at_rest(self) -> bool:
        """Whether it has had an owner, and none of their blocks is still open."""
        return bool(self._owners) and not self._searches

    def expect_process(self, *, is_worker: bool) -> Trees:
        if self._pid != os.getpid() and MARK in os.environ:
            return Trees.marked(os.environ[MARK])  # A forked worker's job has said whose it is.
        if self._wants_probe and self._pid == os.getpid():
            self._wants_probe = False
            with acting_for(None), suppress(OSError):
                self._probe = start_probe()
        if self.scope.signal.aborted and is_handling_a_stop():
            return self._clean_ups  # Left alone until the code that needs them has ended.
        return self._workers if is_worker else self._programs

    def interrupts(self, pid: int) -> bool:
        roots = self._programs.roots.copy()
        return self.scope.signal.aborted and any(root.pid == pid for root in roots)

    def note_spawn(self) -> None:
        if self.scope.signal.aborted:
            self._has_spawned = True
            self._start_round()

    @property
    def waiting(self) -> Waiting | None:
        return self._programs.waiting or self.callbacks.waiting or self._clean_ups.waiting

    def end(self, grace: float) -> None:
        if not self._watching_queries.locked():
            self._at_press = self._at_press or self.threads.main_stack()
        self._start_round()

    async def settle(self) -> None:
        await self._start_round(settling=True).wait()

    def join(self) -> None:
        """As `settle`, for code that cannot await. Without a stop, it returns at once."""
        if self.scope.signal.aborted:
            self._start_round(settling=True).join()

    @contextmanager
    def _serving(self) -> Iterator[None]:
        self._pid = os.getpid()
        self.scope.add(self)
        try:
            with spawn_hooks.watching_spawns():
                yield
        finally:
            self._pid = 0
            self._closed.reach()
            for owner in self._owners:
                owner.ledger = None
            with self._one_round:
                self._dismiss_probe()
                self.pools.close()

    def _start_round(self, *, settling: bool = False) -> Milestone:
        ended = Milestone()

        def run() -> None:
            try:
                if self._pid == os.getpid():
                    self._call_off()
                with self._one_round:
                    if self._pid == os.getpid():
                        self._end_processes()
                        if settling:
                            self._see_out()
            finally:
                ended.reach()

        def start() -> None:
            with acting_for(None):
                threading.Thread(target=run, name="truffle-children", daemon=True).start()

        _thread.start_new_thread(start, ())  # A Thread's start takes locks, unfit for a handler.
        return ended

    def _call_off(self) -> None:
        """What takes no waiting, and so need not queue behind a process that is saving."""
        self.pools.end()
        self.callbacks.start()
        if self._watching_queries.acquire(blocking=False):
            cancel = Queries(self.scope, self.threads).cancel_until
            stack, self._at_press = self._at_press, []
            threading.Thread(target=cancel, args=[self._closed, stack], daemon=True).start()

    def _end_processes(self) -> None:
        self._has_spawned = False
        for search in self._searches.copy():
            search.add_to(self._programs)
        heard = self._dismiss_probe()
        workers = threading.Thread(target=self._end_pools, daemon=True)
        workers.start()
        self._end(self._programs, heard)
        workers.join()

    def _end(self, trees: Trees, heard: Heard | None = None) -> None:
        self._notes += trees.end(lambda: self.scope.deadline, spare=_is_shared, heard=heard)

    def _see_out(self) -> None:
        """Once the code has ended: wait for what may yet end, and name the rest."""
        self.callbacks.join()
        self._end(self._clean_ups)
        self._patience = self._patience or time.monotonic() + _SECONDS_FOR_THREADS
        while any(self._at_work().values()) and time.monotonic() < self._patience:
            time.sleep(_POLL_SECONDS)
            if self._has_spawned:  # A thread has gone on to its next command.
                self._end_processes()
        others = {"on_stop callback": self.callbacks.running(), "Dask task": self._dask_tasks}
        self._running = still_running(self._at_work() | others)

    def _at_work(self) -> dict[str, list[str]]:
        in_processes = [f"in process {pid}" for pid in self.pools.busy_workers()]
        jobs = self.threads.running_jobs() + in_processes
        return {"thread": self.threads.running(), "pool job": jobs}

    def _end_pools(self) -> None:
        self.pools.terminate_own_pools(_SECONDS_FOR_POOLS)
        deadline = time.monotonic() + _SECONDS_FOR_POOLS
        self._workers.end(lambda: min(deadline, self.scope.deadline))

    def _dismiss_probe(self) -> Heard | None:
        probe, self._probe = self._probe, None
        return probe.dismiss() if probe else None


def _is_shared(pid: int) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # A fork server's workers have its command line, but not its parent.
        is_ours = os.getpid() in (process.ppid(), detached_from(process))
        started_as = " ".join(process.cmdline()[1:]) if is_ours else ""
        return any(sign in started_as for sign in _SHARED) or pid in cluster_processes()
    return False
