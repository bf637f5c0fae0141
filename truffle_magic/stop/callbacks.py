"""Runs the callbacks that one scope's code gave to `on_stop`."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from truffle_magic.core.abort import Aborted
from truffle_magic.core.text import one_line
from truffle_magic.core.work import Waiting
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.threads import name_of

Acting = Callable[[], AbstractContextManager[None]]
"""Gives a block in which the code acts for the callback's owner."""

_LEAST_SECONDS = 0.25
_POLL_SECONDS = 0.02


class Callbacks:
    """Each has a thread, so that it can free the main one, and hold up no other if it hangs."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._due: dict[object, tuple[Callable[[], object], Acting]] = {}
        self._threads: list[threading.Thread] = []
        self._starting, self._started_at = threading.Lock(), 0.0
        self.failures: list[str] = []

    def add(self, callback: Callable[[], object], acting: Acting) -> Callable[[], None]:
        """Returns a function that removes it."""
        signal, due = self._scope.signal, self._due
        key = object()
        due[key] = callback, acting

        def remove() -> None:
            if not signal.aborted:  # The stop may unwind a `with` before its callback has begun.
                due.pop(key, None)

        return remove

    def start(self) -> None:
        with self._starting:
            for key in self._due.copy():
                if entry := self._due.pop(key, None):
                    thread = threading.Thread(target=self._call, args=entry, daemon=True)
                    thread.name, self._started_at = name_of(entry[0]), time.monotonic()
                    thread.start()
                    self._threads.append(thread)

    def join(self) -> None:
        for thread in self._threads:
            while thread.is_alive() and not self._is_late():
                thread.join(_POLL_SECONDS)

    def running(self) -> list[str]:
        return [thread.name for thread in self._threads if thread.is_alive()]

    @property
    def waiting(self) -> Waiting | None:
        names = tuple(f"the on_stop callback {name}" for name in self.running())
        return Waiting(names, self._scope.deadline) if names else None

    def _is_late(self) -> bool:
        return self._scope.overdue and time.monotonic() > self._started_at + _LEAST_SECONDS

    def _call(self, callback: Callable[[], object], acting: Acting) -> None:
        try:
            raise Aborted  # As in an `except` block, the commands that it runs are left to finish.
        except Aborted:
            try:
                with acting():
                    callback()
            except BaseException as error:
                said = one_line(f"{type(error).__name__}: {error}", 300)
                self.failures.append(f"The on_stop callback {name_of(callback)} failed: {said}")
