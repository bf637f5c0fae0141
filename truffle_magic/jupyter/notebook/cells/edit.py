"""One change to one cell, and what every place that can take one has in common."""

from dataclasses import dataclass
from typing import Literal, Protocol

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.tool import Call
from truffle_magic.jupyter.notebook.picture.cells import Cell, Notebook

Action = Literal["insert", "replace", "delete"]

MARKS = "truffle_changes"
"""In a notebook's metadata: the recorded changes that it has had, which a replay leaves out."""

CHANGED = "The cell has changed since you saw it, so it was left as it is. Read it again."
LOCKED = "The user has locked the cell, so it was left as it is. Tell them what to change."
GONE = "The cell has been deleted, so nothing changed. Read the notebook again."
NO_PAGE = "Cells cannot be deleted in this front end. Ask the user to delete it."


@dataclass(frozen=True)
class Edit:
    action: Action
    cell: Cell
    """As it is to be, or as it was if it is to be deleted."""
    before: str
    kind_before: str
    after_cell: Cell | None
    """For an insertion. None puts it at the end."""
    name: str
    diff: str
    mark: str | None
    """To be kept under `MARKS`, along with the change."""

    @property
    def changes_kind(self) -> bool:
        return self.cell.kind != self.kind_before


class Target(Protocol):
    """Where a notebook's cells are."""

    key: str
    """Sets its cells' ids apart from those of other notebooks."""

    def look(self, signal: AbortSignal) -> Notebook:
        """Blocks."""

    def whole(self, cell: Cell, signal: AbortSignal) -> Cell:
        """With all of its source. Blocks."""

    def has_had(self, mark: str, signal: AbortSignal) -> bool:
        """Blocks."""

    async def apply(self, edit: Edit, done: Result, signal: AbortSignal, call: Call) -> Result:
        """Asks for approval. `done` is the result if all goes well."""


def refuse_if_locked(action: Action, metadata: object) -> None:
    keys = {"insert": [], "replace": ["editable"], "delete": ["editable", "deletable"]}[action]
    if isinstance(metadata, dict) and any(metadata.get(key) is False for key in keys):
        raise TruffleError(LOCKED)


def marks_in(value: object) -> list[object]:
    return value if isinstance(value, list) else []
