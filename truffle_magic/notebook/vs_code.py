"""Which cell of the file a request from VS Code comes from.

It names a cell by a URI that lasts only while the notebook is open, and never sends the file's id.
So a cell is looked for in the file at its first run, and keeps the id that it then gets.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from truffle_magic.notebook.cells import UNSAVED, Cell, is_prompt
from truffle_magic.notebook.file import saved_cells

_HANDLE = re.compile(r"[W-Za-fz]([0-6]+)s")  # In base 7, after a letter for its length.
_LEAST_LIKENESS = 0.5
_WORDS_COMPARED = 300

_by_uri: dict[str, str] = {}
_by_files_id: dict[str, str] = {}
"""For the cells of the file that have run, the ids by which this kernel knows them."""


class Run(Protocol):
    id: str
    source: str
    count: int
    first_time: float


def id_of(uri: str, source: str) -> str:
    if uri not in _by_uri:
        cell = _saved_cell(uri, source)
        _by_uri.setdefault(uri, cell.id if cell else os.urandom(5).hex() + UNSAVED)
        if cell:
            _by_files_id[cell.id] = cell.id
    return _by_uri[uri]


def as_known(saved: Sequence[Cell], saved_at: float, executions: Iterable[Run]) -> list[Cell]:
    """The file's cells. Those that ran before they were saved keep the ids that they got then."""
    for each in executions:
        is_new_there = each.first_time < saved_at and each.id not in _by_files_id.values()
        if each.id.endswith(UNSAVED) and is_new_there:
            # The file has the count of a run that came before the save.
            free = _free(saved)
            same_run = [cell for cell in free if cell.count == each.count]
            if cell := _likeliest(same_run, each.source) or _likeliest(free, each.source):
                _by_files_id[cell.id] = each.id
    return [replace(cell, id=_by_files_id.get(cell.id, cell.id)) for cell in saved]


def _saved_cell(uri: str, source: str) -> Cell | None:
    """Handles count the cells in their order at the opening, and then each that is added."""
    with suppress(ValueError, OSError):
        parts = urlsplit(uri)
        saved = saved_cells(url2pathname(parts.path)) or ()
        digits = _HANDLE.match(parts.fragment)
        handle = int(digits[1], 7) if digits else len(saved)
        if handle < len(saved):  # No newer than some cell of the file, so it is there too.
            return _likeliest(_free(saved), source, near=handle + 1)
        # It may be new. A prompt that was taken for an older one would replace that one's turn.
        same = [cell for cell in _free(saved) if cell.source == source]
        return _likeliest([cell for cell in same if not (cell.count and is_prompt(source))], source)
    return None


def _free(saved: Sequence[Cell]) -> list[Cell]:
    with_ids = [cell for cell in saved if cell.has_lasting_id]
    return [cell for cell in with_ids if cell.kind == "code" and cell.id not in _by_files_id]


def _likeliest(cells: Sequence[Cell], source: str, near: int = 1 << 30) -> Cell | None:
    """It may have been edited since the save. Of equals, the nearest to that position."""
    nearest = sorted(cells, key=lambda cell: abs((cell.position or 0) - near))
    if same := [cell for cell in nearest if cell.source == source]:
        return same[0]

    def likeness(cell: Cell) -> float:
        if is_prompt(cell.source) != is_prompt(source):
            return 0
        return SequenceMatcher(None, _words(cell.source), _words(source), autojunk=False).ratio()

    best = max(nearest, key=likeness, default=None)
    return best if best and likeness(best) >= _LEAST_LIKENESS else None


def _words(source: str) -> list[str]:
    return re.findall(r"\w+|\S", source.replace("%%agent", "", 1))[:_WORDS_COMPARED]
