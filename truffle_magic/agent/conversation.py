"""The turns so far, and those that running a cell again has dropped."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.seen import SeenFiles
from truffle_magic.notebook.cells import UNSAVED, VS_CODE_CELL, Cell, Notebook, is_prompt
from truffle_magic.notebook.record import Execution

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage

SET_ASIDE = "truffle_set_aside"
"""In the metadata of a turn's last message, so that it is saved with the turn."""


@dataclass(frozen=True)
class Compaction:
    """How much of the history the model sees in brief. The messages themselves stay whole."""

    summary: str = ""
    summarised: int = 0
    """The summary stands for this many messages."""
    shrunk: int = 0
    """Tool results are cut short in this many messages."""


def _prompt_in(cell: Cell) -> str | None:
    """Below the magic's line, or else on it."""
    first, _, body = cell.source.strip().partition("\n")
    return (body or first.removeprefix("%%agent")).strip() if is_prompt(cell.source) else None


def _new_id() -> str:
    return os.urandom(6).hex()


@dataclass(eq=False)
class Turn:
    prompt: str
    cell_id: str | None = None
    id: str = field(default_factory=_new_id)
    messages: list[ModelMessage] = field(default_factory=list)
    compaction: Compaction = field(default_factory=Compaction)
    """As of this turn, so that dropping later turns also drops their summaries."""
    effects: list[str] = field(default_factory=list)
    """What the turn changed, as phrases such as ``wrote a.py``."""
    ran: list[Execution] = field(default_factory=list)
    """Its part of the record: what ran since the turn before, and later undos of its work."""
    saw_other_data: bool = False
    """It was replayed, and its tools' results were not the recorded ones."""

    @property
    def cell(self) -> str | None:
        """Its `cell_id`, without the ``+1`` of a cell's second turn in one run."""
        return self.cell_id and self.cell_id.partition("+")[0]

    @property
    def is_answered(self) -> bool:
        return any(message.kind == "response" for message in self.messages)

    @property
    def is_set_aside(self) -> bool:
        """The provider refused it. It can be undone and exported, but no model is sent it."""
        return any(SET_ASIDE in (last.metadata or {}) for last in self.messages[-1:])


@dataclass(frozen=True)
class PromptPosition:
    """Where a prompt's cell is among the other prompts' cells."""

    is_last: bool = True
    """Then it serves as a chat box, and each new prompt in it adds a turn."""
    above: frozenset[str] = frozenset()
    """The cells that are known to come before it."""


_CHAT_BOX = PromptPosition()


class Conversation:
    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.branches: list[list[Turn]] = []
        """The turns as they were before each time that some were dropped."""
        self.cells: list[str] = []
        """The cells that have had an answer, in the order of their first."""
        self.placed: dict[str, str | None] = {}
        """For each cell that was seen in a notebook, that notebook's path."""
        self._let_go: set[str] = set()
        """The deleted cells whose turns have left. Once restored, those stay."""
        self.on_message: Callable[[ModelMessage], object] = lambda message: None
        self.seen = SeenFiles()
        self._replacing = False

    @property
    def messages(self) -> list[ModelMessage]:
        return [each for turn in self.turns if not turn.is_set_aside for each in turn.messages]

    @property
    def compaction(self) -> Compaction:
        return self.turns[-1].compaction if self.turns else Compaction()

    def find_saved_cells(self, notebook: Notebook) -> None:
        """A cell that was unsaved in an earlier kernel of VS Code's is known by its last prompt."""
        present = {cell.id for cell in notebook.cells}
        for turn in reversed(self.turns):
            old = turn.cell_id or ""
            is_passing = old.endswith(UNSAVED) or old.startswith(VS_CODE_CELL)
            if not is_passing or old in present or old in self.placed:
                continue
            free = (
                cell for cell in notebook.cells if cell.has_lasting_id and cell.id not in self.cells
            )
            if holders := [cell.id for cell in free if _prompt_in(cell) == turn.prompt.strip()]:
                self._rename(old, holders[-1])

    def _rename(self, old: str, new: str) -> None:
        self.cells = [new if cell == old else cell for cell in self.cells]
        for turn in itertools.chain(self.turns, *self.branches):
            if turn.cell_id == old:
                turn.cell_id = new

    def drop_deleted(self, notebook: Notebook, deleted: Collection[str]) -> list[Turn]:
        """Takes out the turns of the cells that are gone, and returns them.

        A cell that was never seen in this notebook may be another's, or may just be unsaved.
        """
        present = {cell.id for cell in notebook.cells}
        gone = set(deleted) if notebook.doubt else set(deleted) - present
        if any(cell.position for cell in notebook.cells):
            own = {cell for cell, path in self.placed.items() if path == notebook.path}
            if own & present:  # Or else the cells have been given new ids.
                gone |= own - present
        self.placed |= {cell.id: notebook.path for cell in notebook.cells if cell.position}
        newly_gone, self._let_go = gone - self._let_go, gone | (self._let_go - present)
        dropped = [turn for turn in self.turns if turn.cell in newly_gone]
        if dropped:
            self._drop(dropped)
        return dropped

    def position_of(
        self, cell_id: str | None, notebook: Notebook, deleted: Collection[str]
    ) -> PromptPosition:
        """Where positions are not known, a cell that had its first answer later counts as lower."""
        cells = [cell for cell in notebook.cells if cell.id not in deleted or not notebook.doubt]
        placed = [cell for cell in cells if cell.position]
        ids = [cell.id for cell in placed]
        later: set[str] = set()
        if cell_id in self.cells:
            later = set(self.cells[self.cells.index(cell_id) + 1 :]) - set(deleted)
        if cell_id not in ids:
            return PromptPosition(is_last=not later)
        index = ids.index(cell_id)
        has_prompt_below = any(is_prompt(cell.source) for cell in placed[index + 1 :])
        may_have_one = bool(notebook.doubt and later - set(ids))
        return PromptPosition(not (has_prompt_below or may_have_one), frozenset(ids[:index]))

    def replaced_by(
        self, prompt: str, cell_id: str | None, position: PromptPosition = _CHAT_BOX
    ) -> list[Turn]:
        """The turns that `begin` would drop: this cell's, and later ones unless they are above."""
        own = [n for n, turn in enumerate(self.turns if cell_id else ()) if turn.cell_id == cell_id]
        same = [n for n in own if self.turns[n].prompt == prompt]
        if not own or (position.is_last and own[-1] not in same):
            return []
        start = (same or own)[-1]
        return [turn for turn in self.turns[start:] if turn.cell_id not in position.above]

    def begin(
        self, prompt: str, cell_id: str | None = None, position: PromptPosition = _CHAT_BOX
    ) -> Turn:
        dropped = self.replaced_by(prompt, cell_id, position)
        self._replacing = bool(dropped)
        if dropped:
            self._drop(dropped)
        self.turns.append(Turn(prompt, cell_id, compaction=self.compaction))
        return self.turns[-1]

    def _drop(self, dropped: list[Turn]) -> None:
        before = self.turns
        self.branches.append(before)
        start = before.index(dropped[0])
        self.turns = before[:start]
        # With new ids, since a saved turn names the one before it.
        self.turns += [
            replace(turn, id=_new_id(), compaction=self.compaction)
            for turn in before[start:]
            if turn not in dropped
        ]

    @contextmanager
    def turn(
        self, prompt: str, cell_id: str | None = None, position: PromptPosition = _CHAT_BOX
    ) -> Iterator[Turn]:
        """A turn that fails before any reply is taken out again, so that it can be retried.

        So is one that is stopped by then, if it would replace others.
        """
        turn = self.begin(prompt, cell_id, position)
        try:
            yield turn
        except BaseException as error:
            if not turn.is_answered and (self._replacing or isinstance(error, TruffleError)):
                self.turns = self.branches.pop() if self._replacing else self.turns[:-1]
            raise

    def set_aside(self, refusal: ModelMessage) -> None:
        """Ends the turn under way. One with no reply yet is taken out, as after any failure."""
        turn = self.turns[-1]
        if turn.is_answered:
            # Its summary may quote it, and counts its messages.
            turn.compaction = self.turns[-2].compaction if self.turns[:-1] else Compaction()
            self.add(refusal)

    def restore(self) -> None:
        """Go back to before the latest drop. Repeated, it comes round to the present again."""
        self.branches.insert(0, self.turns)
        self.turns = self.branches.pop()

    def add(self, message: ModelMessage) -> None:
        turn = self.turns[-1]
        turn.messages.append(message)
        if message.kind == "response" and turn.cell_id and turn.cell_id not in self.cells:
            self.cells.append(turn.cell_id)
        self.on_message(message)
