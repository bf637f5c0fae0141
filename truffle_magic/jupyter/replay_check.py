"""Notes the variables and files as a recorded turn ends, and compares them after its replay."""

import os
import types
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import listed
from truffle_magic.notebook.record import Execution
from truffle_magic.undo.later_edits import versions_now
from truffle_magic.undo.lineage import FILES, Lineage, fingerprints
from truffle_magic.undo.pieces import flat, pieces_of

_FILE = "./"
"""Sets a file's path apart from a variable's name."""

Noted = Mapping[str, tuple[str, str]]
"""By name, a hash of how it was made, and one of its value."""


@dataclass(frozen=True)
class Replayed:
    """What is known of a turn that has just been replayed."""

    noted: Noted
    ran: Sequence[Execution]
    """In this pass through the notebook."""
    edited: Sequence[Execution]
    """Those of `ran` that were edited or added after the recording was made."""
    also_compare: Set[str]
    changed_twice: list[str]
    """The files that had the turn's change already."""


class ReplayCheck:
    """For one pass through the notebook."""

    def __init__(self, variables: Mapping[str, object], way_to_ask_again: str) -> None:
        self._variables, self._way_to_ask_again = variables, way_to_ask_again
        self._reported: set[str] = set()

    def lineage(self, executions: Sequence[Execution]) -> Lineage:
        names = dict(self._variables)
        modules = [name for name, value in names.items() if type(value) is types.ModuleType]
        return Lineage(flat(pieces_of(executions)), modules)

    def note(self, ran: Sequence[Execution], written: Iterable[str]) -> dict[str, tuple[str, str]]:
        """`written` has the paths of the files that turns have written."""
        paths = {*written, *_paths_named_in(ran)}
        hashes = self._hashes(ran, [_FILE + path for path in paths if not os.path.isabs(path)])
        return {name: (hashes[name], value) for name, value in self._values(hashes).items()}

    def compare(self, turn: Replayed) -> set[str]:
        """Raises if the replay is at fault. Returns what differs because of other data or code."""
        noted = turn.noted
        hashes = self._hashes(turn.ran, noted)
        remade = {name for name, (made, _) in noted.items() if hashes.get(name) != made}
        doubted = remade | turn.also_compare
        if turn.changed_twice:
            doubted |= {name for name in noted if not name.startswith(_FILE)}
        values = self._values(doubted & noted.keys() - self._reported)
        differing = {name for name, value in values.items() if value != noted[name][1]}
        self._reported |= differing
        unedited = self._hashes([each for each in turn.ran if each not in turn.edited], noted)
        edited = {name for name in differing if unedited.get(name) != hashes.get(name)}
        if names := sorted(differing & remade - edited):
            raise TruffleError(
                f"The replay did not give the author's {listed(names)}, since the author's cells "
                "ran in another order, or another number of times. If this was a restart and "
                f"Run All, record the notebook anew from its top. {self._way_to_ask_again}"
            )
        if turn.changed_twice and (names := sorted(differing - edited)):
            raise TruffleError(
                f"The replay did not give the author's {listed(names)}, and "
                f"{listed(turn.changed_twice)} had this turn's change already. Put back the data "
                f"as the turn found it, and run all again. {self._way_to_ask_again}"
            )
        return differing

    def _hashes(self, ran: Sequence[Execution], names: Iterable[str]) -> dict[str, str]:
        """Which statement wrote which file is not known, so all files share one history."""
        hashes = self.lineage(ran).hashes
        files = [name for name in names if name.startswith(_FILE)]
        return dict.fromkeys(files, hashes.pop(FILES, "")) | hashes

    def _values(self, names: Iterable[str]) -> dict[str, str]:
        names = set(names)
        variables = {name: self._variables[name] for name in names if name in self._variables}
        files = versions_now(name for name in names if name.startswith(_FILE))
        return fingerprints(variables | files)


def _paths_named_in(ran: Sequence[Execution]) -> set[str]:
    """No snapshot is taken round the user's cells, so their files are known only by name."""
    writing = (each for each in flat(pieces_of(ran)) if each.leaves_kernel)
    return {path for each in writing for path in each.existing_files()}
