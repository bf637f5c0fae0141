"""On whose behalf the running code acts. Tasks inherit that, and `births` hands it to threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Protocol
from weakref import WeakKeyDictionary, ref

from truffle_magic.process.landlock import Paths
from truffle_magic.process.trees import Trees
from truffle_magic.stop.callbacks import Callbacks
from truffle_magic.stop.pool_jobs import PoolJobs
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.threads import Threads


class Ledger(Protocol):
    """Where a scope's owners enter what they start."""

    scope: Scope
    writable: Paths | None
    """The fence round the processes that they start."""

    @property
    def threads(self) -> Threads: ...

    @property
    def jobs(self) -> PoolJobs: ...

    @property
    def callbacks(self) -> Callbacks: ...

    def expect_process(self, *, is_worker: bool) -> Trees:
        """Called before a birth. Returns the trees that the child is to join."""

    def note_birth(self) -> None: ...

    def add_pool(self, pool: object) -> None: ...


@dataclass(eq=False)
class Owner:
    """One call of the user's or the model's code."""

    ledger: Ledger | None
    """None once its scope has closed. What it left running is then nobody's."""
    dask_futures: dict[int, ref[Any]] = field(default_factory=dict)
    """Weak, since Dask frees a result with its last future. A reused id replaces the dead."""
    dask_clients: set[Any] = field(default_factory=set)


_owner: ContextVar[Owner | None] = ContextVar("owner")
_of_thread: WeakKeyDictionary[threading.Thread, Owner] = WeakKeyDictionary()


def current_owner() -> Owner | None:
    try:
        owner = _owner.get()
    except LookupError:
        owner = _of_thread.get(threading.current_thread())
    return owner if owner and owner.ledger else None


def current_ledger() -> Ledger | None:
    return owner.ledger if (owner := current_owner()) else None


def hand_to(thread: threading.Thread, starter: FrameType) -> None:
    if (owner := current_owner()) and (ledger := owner.ledger):
        _of_thread[thread] = owner
        ledger.threads.add(thread, starter)


@contextmanager
def acting_for(owner: Owner | None) -> Iterator[None]:
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)
