"""What the model last saw of each notebook: each cell's source, and which cell was ``#3``."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from truffle_magic.notebook.cells import Cell, Notebook

OWN = ""
"""The key of the notebook that the agent is in. Another's is its real path."""

_Order = Mapping[str, int | None]


class SeenCells:
    """A `reply` is the number, within the turn, of the reply that made the call."""

    def __init__(self) -> None:
        self.without_ids: dict[str, list[Cell]] = {}
        """By path, the cells of each file that stores no ids, with those that we gave them."""
        self._shown: dict[str, str] = {}
        self._at_prompt: dict[str, str] = {}
        self._told: dict[str, _Order] = {}
        self._assumed: dict[str, _Order] = {}
        """For a file that was never listed, its order at the turn's first call."""
        self._unread: dict[str, tuple[int, _Order]] = {}
        """Listings that the model had not seen when it wrote the rest of their reply."""

    def note_prompt(self, notebook: Notebook) -> None:
        self._told |= {key: order for key, (_, order) in self._unread.items()}
        self._told[OWN] = _order(notebook)
        self._assumed, self._unread = {}, {}
        self._at_prompt = {cell.id: cell.source for cell in notebook.cells if cell.whole}

    def note_shown(self, cell_id: str, source: str) -> None:
        """The model has read this source, or has written it."""
        self._shown[cell_id] = source

    def expected(self, cell_id: str) -> str | None:
        """The source that the model was last shown, or else the one at the latest prompt."""
        return self._shown.get(cell_id, self._at_prompt.get(cell_id))

    def note_listing(self, key: str, notebook: Notebook, reply: int) -> None:
        self._catch_up(key, reply)
        self._unread[key] = reply, _order(notebook)

    def forget_files(self) -> None:
        """The model no longer has its listings."""
        self._told = {key: order for key, order in self._told.items() if key == OWN}
        self._unread, self.without_ids = {}, {}

    def as_seen(self, key: str, notebook: Notebook, reply: int) -> Notebook:
        self._catch_up(key, reply)
        if key in self._told:
            return replace(notebook, seen=self._told[key])
        return replace(notebook, seen=self._assumed.setdefault(key, _order(notebook)))

    def _catch_up(self, key: str, reply: int) -> None:
        if (unread := self._unread.get(key)) and unread[0] != reply:
            self._told[key] = unread[1]
            self._unread.pop(key, None)


def _order(notebook: Notebook) -> _Order:
    return {cell.id: cell.position for cell in notebook.cells}


def with_same_ids(earlier: Sequence[Cell], cells: Sequence[Cell]) -> list[Cell]:
    """For a file that stores no ids: each cell gets the one that it had in `earlier`."""
    old, new = [cell.source for cell in earlier], [cell.source for cell in cells]
    ids: dict[int, str] = {}
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for tag, start, _, new_start, new_end in blocks:
        if tag == "equal":
            ids |= {n: earlier[start + n - new_start].id for n in range(new_start, new_end)}
    matched = set(ids.values())
    unmatched = {cell.id: cell.source for cell in earlier if cell.id not in matched}
    for n, source in enumerate(new):
        if n not in ids and (moved := [key for key, each in unmatched.items() if each == source]):
            ids[n] = moved[0]
            del unmatched[moved[0]]
    # As many cells in the same place were edited. Before a change, the source is checked anyway.
    for tag, start, end, new_start, new_end in blocks:
        if tag == "replace" and end - start == new_end - new_start:
            for n, cell in enumerate(earlier[start:end], new_start):
                if n not in ids and cell.id in unmatched:
                    ids[n] = cell.id
    for n, cell in enumerate(cells):
        if n not in ids:
            ids[n] = os.urandom(4).hex() if earlier else cell.id
    return [replace(cell, id=ids[n]) for n, cell in enumerate(cells)]
