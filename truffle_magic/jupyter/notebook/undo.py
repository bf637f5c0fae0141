"""The changes of past turns, for ``%truffle undo``, and what the user's cells did since."""

import threading
import weakref
from collections.abc import Callable
from itertools import takewhile

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from truffle_magic.agent.conversation import Turn
from truffle_magic.jupyter.notebook.changes import Changes, statements_of
from truffle_magic.jupyter.notebook.work.statements import Statement, as_magic
from truffle_magic.jupyter.notebook.work.survey import MAX_BYTES, globals_of, survey
from truffle_magic.jupyter.settings import Truffle

MAX_TURNS = 20
_UNTIL_RESET = "_truffle_undo"
"""IPython has no event for ``%reset``, but empties its table of hidden names then."""


class UndoStack:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self._shell, self._settings = shell, settings
        self._past: list[Changes] = []
        self._begun: weakref.WeakSet[Changes] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._cell: tuple[str, weakref.WeakSet[Changes]] = "", weakref.WeakSet()
        """The user's running cell, and the turns that came before it."""
        self.order: list[str] = []
        """The ids of the turns, as they ended."""
        self._set_after: dict[str, int] = {}
        """For each name that a user's cell has set, how many turns had ended by then."""
        self.has_forgotten = False
        self._events: dict[str, Callable[..., None]] = {
            "pre_run_cell": self._before_cell,
            "post_execute": self._after_cell,
        }
        for event, callback in self._events.items():
            shell.events.register(event, callback)

    def begin(self) -> Changes:
        changes = Changes(self._shell, self._settings.undo_variables, self._keep)
        with self._lock:
            self._begun.add(changes)
        return changes

    def finish(self, changes: Changes, turn: Turn) -> None:
        """From any thread."""
        turn.effects, turn.code, changes.turn = changes.effects(), changes.code, turn
        self.order.append(turn.id)
        self._keep(changes)

    def pop(self) -> Changes | None:
        statements = statements_of(self._shell, self._cell[0])
        self._note_cell(list(takewhile(lambda each: not _is_undo(each), statements)))
        with self._lock:
            self._notice_reset()
            return self._past.pop() if self._past else None

    def remade_since(self, turn: Turn) -> set[str] | None:
        """The names that the user has set since. None for a turn of an earlier kernel."""
        if turn.id not in self.order:
            return None
        place = self.order.index(turn.id)
        return {name for name, turns in self._set_after.items() if turns > place}

    def clear(self) -> None:
        with self._lock:
            self._forget_values()
            self._past, self.order, self.has_forgotten = [], [], False
            self._set_after = {}

    def close(self) -> None:
        self.clear()
        while self._events:
            self._shell.events.unregister(*self._events.popitem())

    def _keep(self, changes: Changes) -> None:
        if changes.is_empty():
            return
        with self._lock:
            self._shell.user_ns_hidden[_UNTIL_RESET] = None
            past = self._past = [*(each for each in self._past if each is not changes), changes]
            while (
                len(past) > MAX_TURNS or sum(c.variables.held_bytes for c in past[:-1]) > MAX_BYTES
            ):
                past.pop(0).variables.forget()  # Now, and not later: they may be huge.
                self.has_forgotten = True

    def _before_cell(self, info: ExecutionInfo) -> None:
        if self._past and not self._agent_is_running():
            self._after_cell()  # Of the cell that runs this one, as %%capture does.
            self._cell = info.raw_cell or "", weakref.WeakSet(self._past)

    def _after_cell(self) -> None:
        if self._past and not self._agent_is_running():
            self._notice_reset()
            self._note_cell(statements_of(self._shell, self._cell[0]))
            self._cell = "", weakref.WeakSet()

    def _agent_is_running(self) -> bool:
        with self._lock:
            return any(changes.is_running for changes in self._begun)

    def _note_cell(self, statements: list[Statement]) -> None:
        binds = {name for each in statements for name in each.binds}
        uses = {name for each in statements if each.alters or each.binds for name in each.reads}
        waiting = list(uses)
        while waiting:
            if callable(value := self._shell.user_ns.get(waiting.pop())):
                for function in survey([value], 0).functions:
                    binds.update(globals_of(function, "STORE"))
                    waiting += (new := set(globals_of(function, "LOAD")) - uses)
                    uses |= new
        self._set_after |= dict.fromkeys(binds, len(self.order))
        for changes in self._cell[1]:
            changes.variables.note_users_code(binds, uses)

    def _notice_reset(self) -> None:
        if _UNTIL_RESET not in self._shell.user_ns_hidden:
            with self._lock:
                self._forget_values()
                self._past = [changes for changes in self._past if not changes.is_empty()]

    def _forget_values(self) -> None:
        for changes in self._past:
            changes.variables.forget()


def _is_undo(statement: Statement) -> bool:
    magic = as_magic(getattr(statement.node, "value", statement.node)) or ""
    return magic.split() == ["%truffle", "undo"]
