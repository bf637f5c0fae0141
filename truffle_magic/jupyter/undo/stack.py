"""The kernel's history of turns, kept in step with what the user's cells do."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from truffle_magic.agent.conversation import Turn
from truffle_magic.jupyter.record import KernelRecord
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.undo.changes import Changes
from truffle_magic.jupyter.undo.tracker import StatementTracker
from truffle_magic.undo.files import Files
from truffle_magic.undo.history import History
from truffle_magic.undo.snapshots.store import Record
from truffle_magic.undo.statements import needed_later
from truffle_magic.undo.survey import through_functions

_UNTIL_RESET = "_truffle_undo"
"""IPython has no event for ``%reset``, but empties its table of hidden names then."""


class UndoStack:
    def __init__(self, shell: InteractiveShell, settings: Truffle, record: KernelRecord) -> None:
        self._shell, self._settings, self._record = shell, settings, record
        self._handed_out = 0
        """How much of the record belongs to a turn, and is saved with it."""
        self._history: History[Changes] = History()
        self._begun: weakref.WeakSet[Changes] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._tracker = StatementTracker(shell, self._watched)
        self._depth = 0
        """How many cells are running: one can run another, as ``%%capture`` does."""
        self._beside_the_user: weakref.WeakSet[Files] = weakref.WeakSet()
        self._visible_depth = 0
        """The same, without a front end's silent requests, and with the agent's."""
        self._events: dict[str, Callable[..., None]] = {
            "pre_execute": self._before_cell,
            "post_execute": self._after_cell,
            "pre_run_cell": self._before_visible_cell,
            "post_run_cell": self._after_visible_cell,
        }
        for event, callback in self._events.items():
            shell.events.register(event, callback)
        shell.ast_transformers.append(self._tracker)

    def begin(self) -> Changes:
        changes = Changes(
            self._shell, self._record, self._settings.undo_variables, self.push, self._is_agents
        )
        with self._lock:
            self._catch_up()
            self._begun.add(changes)
        return changes

    def finish(self, changes: Changes, turn: Turn) -> None:
        """From any thread."""
        turn.effects, changes.turn = changes.effects(), turn
        with self._lock:
            turn.ran += self._record.executions[self._handed_out :]
            self._handed_out = len(self._record.executions)
        self.push(changes)

    def push(self, changes: Changes) -> None:
        """Makes it the latest turn. It comes from `begin`, and need hold no more than files."""
        if changes.is_empty() and not changes.files.is_open:
            return
        with self._lock:
            self._notice_reset()
            self._shell.user_ns_hidden[_UNTIL_RESET] = None
            self._history.push(changes)

    def share_kernel(self, files: Files) -> None:
        """From now on, the turn's work goes on beside the user's cells."""
        self._beside_the_user.add(files)

    @contextmanager
    def as_a_cell(self) -> Iterator[None]:
        """For silent work, which an earlier turn must not take for that of its jobs."""
        self._note_users_cell(True)
        try:
            yield
        finally:
            self._note_users_cell(False)

    def _note_users_cell(self, is_running: bool) -> None:
        for files in list(self._beside_the_user):
            files.note_users_cell(is_running)

    def note_restored(self, paths: list[str]) -> None:
        """Other turns may still be following their jobs."""
        for files in list(self._beside_the_user) if paths else ():
            files.ignore(paths)

    def recall(self, record: Record, turn: Turn) -> None:
        """Takes up the files of a turn that has left the history. Give the latest first."""
        with self.history() as history:
            known = (each.files.record for each in history.turns)
            if not any(each and each.folder == record.folder for each in known):
                changes = self.begin()
                changes.files.record, changes.turn = record, turn
                history.add_earlier(changes)

    @contextmanager
    def history(self) -> Iterator[History[Changes]]:
        """Up to date with the running cell, and safe from turns that end meanwhile."""
        with self._lock:
            self._catch_up()
            yield self._history

    def clear(self) -> None:
        with self._lock:
            self._clear_variables()
            self._history, self._handed_out = History(), 0

    def close(self) -> None:
        self.clear()
        self._tracker.clear()
        self._shell.user_ns_hidden.pop(_UNTIL_RESET, None)
        if self._tracker in self._shell.ast_transformers:
            self._shell.ast_transformers.remove(self._tracker)
        while self._events:
            self._shell.events.unregister(*self._events.popitem())

    def _before_cell(self) -> None:
        if not self._agent_is_running():
            self._depth += 1

    def _after_cell(self) -> None:
        if self._agent_is_running():
            return
        with self._lock:
            self._catch_up()
            self._depth = max(0, self._depth - 1)  # An empty cell has only this event.
            if not self._depth:
                self._tracker.clear()

    def _before_visible_cell(self, info: ExecutionInfo) -> None:
        self._visible_depth += 1
        code = (info.raw_cell or "").strip()
        if "\n" in code or not code.startswith("%truffle "):  # Those write nothing, and may wait.
            self._note_users_cell(True)

    def _after_visible_cell(self, result: object) -> None:
        self._visible_depth = max(0, self._visible_depth - 1)
        if not self._visible_depth:
            self._note_users_cell(False)

    def _agent_is_running(self) -> bool:
        with self._lock:
            return any(changes.is_running for changes in self._begun)

    def _watched(self) -> set[str] | None:
        with self._lock:
            if not self._history.turns or self._agent_is_running():
                return None
            return {name for each in self._history.variables() for name in each.restorable()}

    def _is_agents(self, name: str) -> bool:
        with self._lock:
            return any(changes.variables.has_made(name) for changes in self._history.turns)

    def _catch_up(self) -> None:
        self._notice_reset()
        if not (executed := self._tracker.take()):
            return
        reads = {name for each in executed for name in each.uses}
        uses, stores = through_functions(reads, self._shell.user_ns)
        binds: dict[str, set[str]] = {name: set() for name in stores}
        for each in executed:
            if each.binds:
                binds |= dict.fromkeys(each.binds, needed_later(each.node))
        for variables in self._history.variables():
            variables.note_users_code(binds, uses)

    def _notice_reset(self) -> None:
        if _UNTIL_RESET not in self._shell.user_ns_hidden:
            self._clear_variables()

    def _clear_variables(self) -> None:
        for variables in self._history.variables():
            variables.clear()
