"""The changes of past turns, for ``%truffle undo``."""

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.conversation import Turn
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.settings import Truffle


class UndoStack:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self._shell, self._settings = shell, settings
        self.last_changes: Changes | None = None

    def begin(self) -> Changes:
        return Changes(self._shell.user_ns, keep_values=self._settings.undo_variables)

    def finish(self, changes: Changes, turn: Turn) -> None:
        turn.effects, turn.code = changes.effects(), changes.code
        if self.last_changes:
            self.last_changes.variables.clear()  # Now, and not later: they may be huge.
        self.last_changes = changes

    def clear(self) -> None:
        self.last_changes = None

    def close(self) -> None:
        self.clear()
