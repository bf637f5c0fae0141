"""Makes a replay undo what the author undid, whatever has become of the ``%truffle undo`` cell."""

from collections.abc import Callable, Iterable

from truffle_magic.jupyter.cell_plans import source_hash
from truffle_magic.notebook.cells import users_code
from truffle_magic.notebook.record import Execution
from truffle_magic.store.steps import Trace, Undo


class RecordedUndos:
    """For one pass through the notebook."""

    def __init__(self, traces: Iterable[Trace], undo: Callable[[list[str]], str]) -> None:
        self._undo = undo
        self._owed: list[Undo] = []
        """Those of the turns that have been replayed, the next one last."""
        self._spare = [each for trace in traces for each in trace.undos]
        """Those whose cells have no turn to undo now, and would hit another."""
        self.is_following = False
        """The undo under way is a recorded one."""

    def note_replayed(self, trace: Trace) -> None:
        owed = [each for each in trace.undos if each.stands and each in self._spare]
        self._spare = [each for each in self._spare if each not in owed]
        self._owed += reversed(owed)

    def before(self, execution: Execution) -> tuple[bool, list[str]]:
        """Returns whether to pass over the cell, and what to tell the user."""
        self.is_following = False
        told: list[str] = []
        while self._owed and source_hash(execution.source) not in self._owed[-1].after:
            self.is_following = True
            if _is_cell_of(undo := self._owed.pop(), execution):
                return False, told
            told.append(f"The author undid the turn above. {self._undo(undo.name)}")
            self.is_following = False
            self._spare.append(undo)
        for undo in self._spare:
            if _is_cell_of(undo, execution) and not users_code(execution.source):
                self._spare.remove(undo)
                return True, told
        return False, told


def _is_cell_of(undo: Undo, execution: Execution) -> bool:
    is_another = undo.cell and execution.cell and undo.cell != execution.cell
    return undo.sha256 == source_hash(execution.source) and not is_another
