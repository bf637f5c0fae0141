"""What one turn changed: variables, files, and what else cannot be told."""

import ast
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.conversation import Turn
from truffle_magic.core.events import CallEnded, CallStarted, Event, unwrap
from truffle_magic.core.text import one_line, plural
from truffle_magic.core.tool import FileChange
from truffle_magic.jobs.job import Job
from truffle_magic.jupyter.notebook.work.pieces import Piece
from truffle_magic.jupyter.notebook.work.statements import Statement, as_magic, parse
from truffle_magic.jupyter.notebook.work.variables import Variables

_MAX_LISTED = 20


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
    def __init__(
        self, shell: InteractiveShell, keep_values: bool, on_assign: Callable[["Changes"], object]
    ) -> None:
        self._shell, self._on_assign = shell, on_assign
        self.variables = Variables(shell.user_ns, shell.user_ns_hidden, keep_values)
        self.files: dict[str, Rewrite] = {}
        self.steps: list[Reversible] = []
        self.jobs: list[Job] = []
        self.code: list[str] = []
        self.turn: Turn | None = None
        self.is_running = False
        self.opaque_calls: list[str] = []
        """The commands, and the calls of other tools, whose effects are unknown."""
        self._started: dict[tuple[str, ...], CallStarted] = {}
        self._lock = threading.Lock()
        self._exporting = True

    @contextmanager
    def running(self, code: str) -> Iterator[Record]:
        record, statements, stopped = Record(), statements_of(self._shell, code), True
        reads = {name for each in statements for name in each.reads}
        alters = {name for each in statements for name in each.alters}
        self.is_running = True
        try:
            with self.variables.watching(reads, alters):
                yield record
            stopped = False
        finally:
            self.is_running = False
            self._note_code(statements, record, stopped)

    @contextmanager
    def not_exported(self) -> Iterator[None]:
        """For the run of a cell, whose code is in the notebook already."""
        before, self._exporting = self._exporting, False
        try:
            yield
        finally:
            self._exporting = before

    def assign(self, name: str, value: object) -> None:
        """For ``--out``, after the turn."""
        with self.variables.watching((), ()):
            self._shell.user_ns[name] = value
        self._on_assign(self)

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
        self.variables.settle()
        groups: dict[str, list[str]] = {"made": [], "rebound": [], "changed": [], "deleted": []}
        for name, change in self.variables.changes.items():
            groups[change.verb].append(name)
        groups["wrote"] = [rewrite.name for rewrite in self.files.values()]
        for step in self.steps:
            if step.name not in (names := groups.setdefault(step.verb, [])):
                names.append(step.name)
        return [f"{verb} {listed(names)}" for verb, names in groups.items() if names]

    def effects(self) -> list[str]:
        """The summary, and what ran that may have changed more."""
        return self.summary() + [f"ran {listed(self.opaque_calls)}"] * bool(self.opaque_calls)

    def is_empty(self) -> bool:
        return not (self.effects() or self.variables.unchecked)

    def _note_code(self, statements: list[Statement], record: Record, stopped: bool) -> None:
        ran, broken = statements[: record.finished], statements[record.finished :][:1]
        for each in ran + broken:
            if each.leaves_kernel:
                magic = as_magic(getattr(each.node, "value", each.node))
                self.opaque_calls.append(one_line(magic or ast.unparse(each.node), 60))
        facts = {*record.shown} - {"other"}
        if "figure" in facts and "matplotlib.pyplot" in sys.modules:
            facts.add("pyplot")
        # A loop or a block may have done part of its work.
        if any(hasattr(each.node, "body") and (each.binds or each.alters) for each in broken):
            facts.add("stopped" if stopped else "failed")
            ran += [] if stopped else broken
        if self._exporting and (ran or "stopped" in facts):
            self.code.append(Piece(ran, facts).stored())


def statements_of(shell: InteractiveShell, code: str) -> list[Statement]:
    if not code:
        return []
    try:
        # The shell's own way also knows `cd data`, but rewrites our cell magics.
        plain = parse(shell.input_transformer_manager.transform_cell(code))
        return plain or parse(shell.transform_cell(code))
    except Exception:  # Whoever runs the code reports it.
        return []


def listed(names: list[str]) -> str:
    more = len(names) - _MAX_LISTED
    shown = ", ".join(one_line(name, 120) for name in names[:_MAX_LISTED])
    return shown + f" and {plural(more, 'other')}" * (more > 0)


def _shown_path(path: str) -> str:
    try:
        return path.removeprefix(os.path.join(os.path.realpath(os.getcwd()), ""))
    except FileNotFoundError:
        return path
