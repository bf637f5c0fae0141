"""One change to one cell, and what every place that can take one has in common."""

import ast
import re
import warnings
from dataclasses import dataclass
from typing import Literal, Protocol

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import Call
from truffle_magic.notebook.cells import Cell, Notebook
from truffle_magic.secrets.masking import Secrets

Action = Literal["insert", "replace", "delete"]

MARKS = "truffle_changes"
"""In a notebook's metadata: the recorded changes that it has had, which a replay leaves out."""

CHANGED = "The cell has changed since you saw it, so it was left as it is. Read it again."
LOCKED = "The user has locked the cell, so it was left as it is. Tell them what to change."
GONE = "The cell has been deleted, so nothing changed. Read the notebook again."
NO_PAGE = "Cells cannot be deleted in this front end. Ask the user to delete it."

_TITLE_CHARS = 40
MARKDOWN = "%%markdown\n"

_MARKED = re.compile(r"\s*%%markdown[ \t]*\r?\n")
_CELL_MAGIC = re.compile(r"\s*%%[a-zA-Z]")
_ESCAPE = re.compile(r"(?m)^([ \t]*)(?:\w+ = )?[%!][a-z].*")
_SIGN_OF_CODE = re.compile(r"\w[(\[]|\w\.[a-z_]|\d [-+*/]+ \d|=")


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


def title(cell: Cell) -> str:
    """What the user knows a cell by, since no page shows its id."""
    lines = Secrets.from_environment().mask(cell.source).strip().splitlines()
    return f"cell “{one_line(lines[0], _TITLE_CHARS)}”" if lines else "an empty cell"


def kind_and_source(source: str, kind_before: str = "code") -> tuple[str, str]:
    """Models leave the mark out when they reword a Markdown cell, so only plain code changes it."""
    if marked := _MARKED.match(source):
        return "markdown", source[marked.end() :]
    if kind_before == "markdown" and _is_plainly_code(source):
        return "code", source
    return kind_before, source


def _is_plainly_code(source: str) -> bool:
    """``# Results``, ``- one`` and ``Data (raw)`` are valid Python too, but do nothing."""
    if _CELL_MAGIC.match(source):
        return True
    python = _ESCAPE.sub(r"\1pass", source)
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(python).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    for statement in statements:
        if not isinstance(statement, ast.Expr | ast.AnnAssign):
            return True
        if _SIGN_OF_CODE.search(ast.get_source_segment(python, statement) or ""):
            return True
    return False
