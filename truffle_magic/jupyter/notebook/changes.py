"""What one turn changed: variables, files, and what else cannot be told."""

import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from truffle_magic.core.events import CallEnded, CallStarted, Event, unwrap
from truffle_magic.core.text import one_line, plural
from truffle_magic.core.tool import FileChange

UNBOUND = object()
_MAX_LISTED = 20


@dataclass
class Rebinding:
    existed: bool
    exists: bool
    before: object
    after: Callable[[], object]
    """Weak where it can be, so that a later ``del`` still frees the memory."""


@dataclass
class Rewrite:
    name: str
    before: bytes | None
    after_digest: bytes
    restorable: bool


class Reversible(Protocol):
    """A change that takes itself back, such as one to a cell."""

    @property
    def verb(self) -> str:
        """Such as ``replaced``."""

    @property
    def name(self) -> str:
        """Such as ``cell 3fa2``."""

    def undo(self) -> str | None:
        """May block. Returns what stood in the way, as ``which has been changed since``."""


@dataclass
class Record:
    """How one call of the ``python`` tool went. The tool fills it in."""

    finished: int = 0
    """How many top-level statements of the source, as IPython transforms it, ran to their end."""
    failed: bool = False
    shown: list[str] = field(default_factory=list)
    """``figure``, ``table`` or ``other``, for each thing that it displayed."""


class Changes:
    def __init__(self, names: dict[str, Any], *, keep_values: bool) -> None:
        self.names, self.keeps_values = names, keep_values
        self.variables: dict[str, Rebinding] = {}
        self.files: dict[str, Rewrite] = {}
        self.steps: list[Reversible] = []
        self.code: list[str] = []
        self.ran_python = False
        self.opaque_calls: list[str] = []
        """The commands, and the calls of other tools, whose effects are unknown."""
        self._started: dict[tuple[str, ...], CallStarted] = {}
        self._lock = threading.Lock()
        self._exporting = True

    @contextmanager
    def running(self, code: str) -> Iterator[Record]:
        record = Record()
        with self.watching_variables():
            yield record
        if self._exporting and not record.failed:
            self.code.append(code)

    @contextmanager
    def not_exported(self) -> Iterator[None]:
        """For the run of a cell, whose code is in the notebook already."""
        before, self._exporting = self._exporting, False
        try:
            yield
        finally:
            self._exporting = before

    @contextmanager
    def watching_variables(self) -> Iterator[None]:
        self.ran_python = True
        identities = _identities(self.names)
        values = dict(self.names) if self.keeps_values else {}
        try:
            yield
        finally:
            now = _identities(self.names)
            for name in {**identities, **now}:
                if identities.get(name) != now.get(name):
                    self._note_variable(name, name in identities, values.get(name, UNBOUND))
            values.clear()  # The traceback of a stop keeps this frame, and would keep them all.

    def assign(self, name: str, value: object) -> None:
        """For ``--out``, after the turn."""
        self.names[name] = value

    def note_step(self, step: Reversible) -> None:
        self.steps.append(step)

    def note_file(self, change: FileChange) -> None:
        digest = hashlib.sha256(change.after).digest()
        first = Rewrite(_shown_path(change.path), change.before, digest, change.restorable)
        with self._lock:
            self.files.setdefault(change.path, first).after_digest = digest

    def follow(self, event: Event) -> None:
        callers, event = unwrap(event)
        if isinstance(event, CallStarted):
            self._started[*callers, event.id] = event
        elif isinstance(event, CallEnded):
            call = self._started.pop((*callers, event.id))
            if event.ran and call.traits.changes == "anything":
                source = call.arguments.get(call.traits.look.source)
                self.opaque_calls.append(one_line(str(source or call.name), 60))

    def summary(self) -> list[str]:
        """Phrases such as ``made a, b`` and ``wrote c.py``."""
        groups: dict[str, list[str]] = {"made": [], "rebound": [], "deleted": []}
        for name, change in self.variables.items():
            verb = "made" if not change.existed else "rebound" if change.exists else "deleted"
            groups[verb].append(name)
        groups["wrote"] = [rewrite.name for rewrite in self.files.values()]
        return [f"{verb} {listed(names)}" for verb, names in groups.items() if names]

    def effects(self) -> list[str]:
        """The summary, and what ran that may have changed more."""
        return self.summary() + [f"ran {listed(self.opaque_calls)}"] * bool(self.opaque_calls)

    def _note_variable(self, name: str, existed: bool, before: object) -> None:
        value = self.names.get(name, UNBOUND)
        change = self.variables.setdefault(name, Rebinding(existed, True, before, object))
        change.exists = value is not UNBOUND
        if self.keeps_values:
            change.after = _reference(value)
        if not (change.existed or change.exists) or (change.exists and change.before is value):
            del self.variables[name]


def listed(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    shown = ", ".join(one_line(name, 120) for name in names[:_MAX_LISTED])
    return shown + f" and {plural(more, 'other')}" * (more > 0)


def _identities(names: dict[str, Any]) -> dict[str, int]:
    return {
        name: id(value)
        for name, value in names.copy().items()
        if isinstance(name, str) and not (name.startswith("__") and name.endswith("__"))
    }


def _reference(value: object) -> Callable[[], object]:
    try:
        weak = weakref.ref(value)
    except TypeError:
        return lambda: value
    return lambda: object() if (alive := weak()) is None else alive


def _shown_path(path: str) -> str:
    try:
        return path.removeprefix(os.path.join(os.path.realpath(os.getcwd()), ""))
    except FileNotFoundError:
        return path
