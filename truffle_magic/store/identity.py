"""Tells a notebook's own conversations from others', through renames, moves and copies."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.core.text import clean
from truffle_magic.notebook.cells import Notebook
from truffle_magic.notebook.file import file_with, saved_cells
from truffle_magic.store.home import Home
from truffle_magic.store.saved import Saved

# Shorter ids, such as nbstripout's 0, 1 and 2, are the same in every notebook.
_UNIQUE_ID = re.compile(r"[\w-]{8,64}")


def with_saved_cells(home: Home) -> Home:
    """Just after a restart, the cells that have run are too few to know a notebook by."""
    saved = _ids_in(home.notebook) or frozenset()
    if not saved & home.cells and (other := file_with(home.cells, os.path.dirname(home.notebook))):
        saved = _ids_in(other) or frozenset()
    return replace(home, cells=home.cells | saved)


@dataclass(frozen=True)
class Found:
    conversations: list[Saved]
    """The latest first."""
    is_copy: bool = False
    """They are those of the notebook that this one was copied from."""


def conversations_of(here: Home, saved: Sequence[Saved]) -> Found:
    """`saved` has the latest first."""
    if own := [each for each in saved if is_own(each.home, here)]:
        return Found(own)
    # Not by just any cell: all notebooks that were made from one template share some.
    kin = [each for each in saved if same_kernel(each.home, here) or each.home.asked & here.cells]
    if not kin:
        return Found([])
    origin = max((each.home for each in kin), key=lambda home: _likeness(home, here))
    there = [each for each in saved if each.home.notebook == origin.notebook]
    if (_ids_in(origin.notebook) or frozenset()) & (origin.cells | origin.asked):
        return Found([each for each in there if each in kin], not same_kernel(origin, here))
    return Found([each for each in there if each in kin or each.home.cells & here.cells])


def cut_to_the_copy(conversation: Conversation, notebook: Notebook) -> None:
    """Leave out the turns that the original has taken since it was copied."""
    sources = {cell.id: clean(cell.source) for cell in notebook.cells}

    def length(turns: list[Turn]) -> int:
        present = [n for n, turn in enumerate(turns, 1) if turn.cell_id in sources]
        # A cell that serves as a chat box holds the last prompt that the copy knows of.
        same = [n for n in present if _holds(sources[turns[n - 1].cell_id or ""], turns[n - 1])]
        return max(same or present, default=0)

    turns = max([conversation.turns, *conversation.branches], key=length)
    conversation.turns, conversation.branches = turns[: length(turns) or None], []


def _holds(source: str, turn: Turn) -> bool:
    return source.rstrip().endswith(turn.prompt.rstrip())


def is_own(home: Home, here: Home) -> bool:
    if not home.is_at(here.notebook):
        is_back = here.notebook in home.former and bool(home.cells & here.cells)
        return (is_back or same_kernel(home, here)) and not os.path.exists(home.notebook)
    if same_kernel(home, here) or (home.cells | home.asked) & here.cells:
        return True
    # The first release noted too few cells to tell by, unless the name is one that gets reused.
    is_reused = os.path.basename(home.notebook).startswith("Untitled")
    can_tell = home.cells or (home.asked and is_reused)
    return not can_tell or _ids_in(here.notebook) is None


def _likeness(home: Home, here: Home) -> tuple[int, ...]:
    present, absent = len(home.asked & here.cells), len(home.asked - here.cells)
    return same_kernel(home, here), present, -absent, not os.path.exists(home.notebook)


def same_kernel(home: Home, here: Home) -> bool:
    return bool(here.kernel) and home.kernel == here.kernel


def _ids_in(path: str) -> frozenset[str] | None:
    """None unless the file is a notebook whose ids last from one opening to the next."""
    cells = saved_cells(path)
    ids = unique_ids(cell.id for cell in cells or ())
    return ids if cells is not None and len(ids) == len(cells) else None


def unique_ids(ids: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(_UNIQUE_ID.fullmatch, ids))
