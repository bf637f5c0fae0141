"""Imports on a thread that can pause between two modules, with the private parts of importlib.

A paused import holds its modules' locks, and has left them half made. So a thread that wants any
part of such a package gets the import going again, and waits for the whole package: to enter it
from two ends would fail on its circular imports. A forked child forgets the half-made modules.

`warnings` skips the frames of a file with this name, so a warning still points at its importer.
"""

import importlib
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

from truffle_magic.compat.parts import Part
from truffle_magic.core.patching import patched

_COST = "the first %%agent cell loads the model's library, with no warm-up"
_BOOTSTRAP = Part("Python", "_bootstrap", _COST)
_LOAD = Part("Python", "_find_and_load", _COST)
_AWAIT = Part("Python", "_lock_unlock_module", _COST)
_LOCKS = Part("Python", "_module_locks", _COST)
_POLL_SECONDS = 0.1


def can_pause_imports() -> bool:
    bootstrap = _BOOTSTRAP.of(importlib)
    return bool(bootstrap) and all(p.of(bootstrap) is not None for p in (_LOAD, _AWAIT, _LOCKS))


class PausingImports:
    """For the thread that makes it, and for one thread at a time."""

    _current: ClassVar["PausingImports | None"] = None

    def __init__(self, may_go_on: Callable[[], bool], paused: threading.Event) -> None:
        self._may_go_on, self._paused = may_go_on, paused
        self._bootstrap = _BOOTSTRAP.of(importlib)
        self._usual_load, self._usual_await = _LOAD.of(self._bootstrap), _AWAIT.of(self._bootstrap)
        self._thread = threading.get_ident()
        self._ours: list[str] = []
        self._theirs: list[str] = []
        self._bell: SimpleQueue[None] = SimpleQueue()

    def run(self, load: Callable[[], object]) -> None:
        """`load` must hold no lock of its own round an import."""
        with (
            patched(PausingImports, "_current", self),
            patched(self._bootstrap, _LOAD.name, self._load),
            patched(self._bootstrap, _AWAIT.name, self._await),
        ):
            load()

    def give_way(self) -> None:
        while not (self._is_needed() or (self._may_go_on() and not self._others_are_importing())):
            self._paused.set()
            with suppress(Empty):
                self._bell.get(timeout=_POLL_SECONDS)
        self._paused.clear()

    def _load(self, name: str, *rest: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if threading.get_ident() != self._thread:
            return self._behind_ours(name, self._usual_load, *rest, **options)
        if name in sys.modules:
            return self._usual_load(name, *rest, **options)
        self.give_way()
        self._ours.append(name)
        try:
            return self._usual_load(name, *rest, **options)
        finally:
            self._ours.pop()

    def _await(self, name: str) -> Any:
        __tracebackhide__ = True
        if threading.get_ident() == self._thread:
            return self._usual_await(name)
        return self._behind_ours(name, self._usual_await)

    def _behind_ours(self, name: str, usual: Callable[..., Any], *rest: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        self._theirs.append(unit := _unit_of(name))
        try:
            for outermost in [each for each in self._ours[:] if _unit_of(each) == unit][:1]:
                self._bell.put(None)
                self._usual_await(outermost)  # Its own lock, so that Python sees any deadlock.
            return usual(name, *rest, **options)
        finally:
            self._theirs.remove(unit)

    def _is_needed(self) -> bool:
        return bool(self._theirs) and any(_unit_of(name) in self._theirs for name in self._ours)

    def _others_are_importing(self) -> bool:
        stacks = [top for thread, top in sys._current_frames().items() if thread != self._thread]
        code = self._usual_load.__code__
        return any(frame.f_code is code for top in stacks for frame, _ in traceback.walk_stack(top))

    @classmethod
    def forget_in_forked_child(cls) -> None:
        if (self := cls._current) is None:
            return
        half_made = tuple(f"{name}." for name in self._ours)
        for name in [name for name in sys.modules if f"{name}.".startswith(half_made)]:
            del sys.modules[name]
        _LOCKS.of(self._bootstrap).clear()
        setattr(self._bootstrap, _LOAD.name, self._usual_load)
        setattr(self._bootstrap, _AWAIT.name, self._usual_await)
        cls._current = None


def _unit_of(name: str) -> str:
    """Our own modules import in no circle, and a stop must not wait for the rest of them."""
    package = name.partition(".")[0]
    return name if package == "truffle_magic" else package


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PausingImports.forget_in_forked_child)
