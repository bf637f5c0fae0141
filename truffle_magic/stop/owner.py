"""The one answer to "who started this?": for the running code, and for what it has made."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakKeyDictionary, ref

from truffle_magic.process.landlock import Paths
from truffle_magic.process.trees import Trees
from truffle_magic.stop.callbacks import Callbacks
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.threads import Threads


class Pools(Protocol):
    def add_pool(self, pool: object) -> None: ...

    def add_future(self, future: Future[Any]) -> None: ...

    def address(self) -> str:
        """Where a worker process learns of the stop."""


class Ledger(Protocol):
    """Where a scope's owners enter what they start."""

    scope: Scope
    threads: Threads
    callbacks: Callbacks
    writable: Paths | None
    """The fence round the processes that they start."""

    @property
    def pools(self) -> Pools: ...

    def expect_process(self, *, is_worker: bool) -> Trees:
        """Called before a process starts. Returns the trees that the child is to join."""

    def note_spawn(self) -> None: ...

    def interrupts(self, pid: int) -> bool:
        """Whether a stop is under way that sees to this child's SIGINT."""


@dataclass(eq=False)
class Owner:
    """One call of the user's or the model's code."""

    ledger: Ledger | None
    """None once its scope has closed. What it left running is then nobody's."""
    dask_futures: dict[int, ref[Any]] = field(default_factory=dict)
    """Weak, since Dask frees a result with its last future. A reused id replaces the dead."""
    dask_clients: set[Any] = field(default_factory=set)


acting: ContextVar[Owner | None] = ContextVar("owner")
"""Tasks inherit it. A new thread does not, and so acts for the owner that started it."""
_owners: WeakKeyDictionary[object, Owner] = WeakKeyDictionary()


def current_owner() -> Owner | None:
    try:
        owner = acting.get()
    except LookupError:
        return owner_of(threading.current_thread())
    return owner if owner and owner.ledger else None


def current_ledger() -> Ledger | None:
    owner = current_owner()
    return owner.ledger if owner else None


def claim(thing: object) -> None:
    """Record that the current owner has made this thread, process or pool."""
    if owner := current_owner():
        with suppress(TypeError):  # A subclass need not be hashable.
            _owners[thing] = owner


def owner_of(thing: object) -> Owner | None:
    try:
        owner = _owners.get(thing)
    except TypeError:
        return None
    return owner if owner and owner.ledger else None


@contextmanager
def acting_for(owner: Owner | None) -> Iterator[None]:
    token = acting.set(owner)
    try:
        yield
    finally:
        acting.reset(token)
