"""Follows a turn in the kernel, to learn what it changes and which code it runs."""

import ast
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.events import CallEnded, CallStarted, Event, unwrap
from truffle_magic.core.text import listed, one_line
from truffle_magic.jobs.job import Job
from truffle_magic.jupyter.record import KernelRecord
from truffle_magic.notebook.record import Execution
from truffle_magic.undo.lineage import all_statements
from truffle_magic.undo.statements import Statement, as_magic, as_python, parse
from truffle_magic.undo.turn import TurnChanges
from truffle_magic.undo.variables import Variables


@dataclass
class Record:
    """How one call of the ``python`` tool went. The tool fills it in."""

    finished: int = 0
    """How many top-level statements of the source, as IPython transforms it, ran to their end."""
    failed: bool = False
    shown: list[str] = field(default_factory=list)
    """``figure``, ``table`` or ``other``, for each thing that it displayed."""
    notes: list[str] = field(default_factory=list)
    """What the model should know of its side effects. Filled in when the call ends."""


class Changes(TurnChanges):
    def __init__(
        self,
        shell: InteractiveShell,
        record: KernelRecord,
        keep_values: bool,
        on_assign: Callable[["Changes"], object],
        is_agents: Callable[[str], bool],
    ) -> None:
        """`is_agents` tells whether a variable is one that an earlier turn made."""
        super().__init__(Variables(shell.user_ns, shell.user_ns_hidden, keep_values))
        self._shell, self._on_assign, self._is_agents = shell, on_assign, is_agents
        self.jobs: list[Job] = []
        self.id, self._record = os.urandom(6).hex(), record
        self.is_running = False
        self.tell: Callable[[str], object] | None = None
        """Passes a note to the agent that made them, if that is outside the conversation."""
        self._started: dict[tuple[str, ...], CallStarted] = {}
        self._cell: str | None = None

    @contextmanager
    def running(self, code: str) -> Iterator[Record]:
        record, statements, stopped = Record(), _statements_of(self._shell, code), True
        reads = {name for each in statements for name in each.reads}
        alters = {name for each in statements for name in each.alters}
        known = set(self.variables.changes)
        self.is_running = True
        try:
            with self.variables.watching(reads, alters):
                yield record
            stopped = False
            if not self._cell:  # A cell of the notebook is meant to set its variables.
                record.notes = self._replaced(known)
        finally:
            self.is_running = False
            self._note_code(code, statements, record, stopped)

    @contextmanager
    def running_cell(self, cell_id: str) -> Iterator[None]:
        self._cell = cell_id
        try:
            yield
        finally:
            self._cell = None

    def assign(self, name: str, value: object) -> None:
        """For ``--out``, after the turn."""
        with self.variables.watching((), ()):
            self._shell.user_ns[name] = value
        execution = self._record.add(Execution("agent", f"{name} = {value!r}", turn=self.id))
        if self.turn:
            self.turn.ran.append(execution)
        self._on_assign(self)

    def follow(self, event: Event) -> None:
        callers, event = unwrap(event)
        if isinstance(event, CallStarted):
            self._started[*callers, event.id] = event
        elif isinstance(event, CallEnded):
            call = self._started.pop((*callers, event.id))
            if event.ran and call.traits.changes == "anything":
                source = call.arguments.get(call.traits.look.source)
                self.opaque_calls.append(one_line(str(source or call.name), 60))

    def _replaced(self, known: set[str]) -> list[str]:
        groups: dict[str, list[str]] = {}
        for name, change in self.variables.changes.items():
            if name not in known and change.existed and not self._is_agents(name):
                groups.setdefault(change.verb, []).append(name)
        return [f"This {verb} the user's {listed(names)}." for verb, names in groups.items()]

    def _note_code(
        self, code: str, statements: list[Statement], record: Record, stopped: bool
    ) -> None:
        ran, broken = statements[: record.finished], statements[record.finished :][:1]
        for each in ran + broken:
            if each.is_opaque:
                magic = as_magic(getattr(each.node, "value", each.node))
                self.opaque_calls.append(one_line(magic or ast.unparse(each.node), 60))
        facts = {*record.shown} - {"other"}
        if "figure" in facts and "matplotlib.pyplot" in sys.modules:
            facts.add("pyplot")
        execution = Execution("agent", code, self._cell, facts=facts, turn=self.id)
        if stopped or record.failed:
            execution.outcome = "stopped" if stopped else "failed"
            execution.finished = record.finished
        python = "\n".join(each.text for each in statements)
        if python != "\n".join(each.text for each in all_statements(execution)):
            execution.python = python
        self._record.add(execution)


def _statements_of(shell: InteractiveShell, code: str) -> list[Statement]:
    if not code:
        return []
    try:
        if code.lstrip().startswith("%%"):  # The shell would rewrite our own cell magics.
            return parse(as_python(code))
        plain = parse(shell.input_transformer_manager.transform_cell(code))
        return plain or parse(shell.transform_cell(code))
    except Exception:  # Whoever runs the code reports it.
        return []
