"""Makes cells of the agent's code, which give the same variables, figures and tables."""

import ast
import textwrap
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from truffle_magic.agent.conversation import Snippet
from truffle_magic.undo.statements import Statement, as_magic, called, parse, root

Role = Literal["wanted", "earlier", "dropped"]
"""Of the other two, only what the wanted code needs is taken."""

_PYPLOT = {"plt", "pyplot", "sns", "ax", "axes", "axs"}
_GIVES_NOTHING_TO_SHOW = {"show", "display", "print", "plot", "hist", "savefig", "tight_layout"}
_SETTINGS = {"seed", "manual_seed", "use", "set_option", "chdir", "append", "insert"}


@dataclass
class Piece:
    """A `Snippet`, as statements that can be taken out."""

    statements: list[Statement]
    facts: set[str]
    remade: Set[str] | None = None
    """The names that the user has set since it ran, if that is known."""

    @classmethod
    def of(cls, snippet: Snippet, remade: Set[str] | None = None) -> "Piece":
        return cls(parse(snippet.source), set(snippet.facts), remade)

    def snippet(self) -> Snippet:
        source = "\n".join(statement.text for statement in self.statements)
        return Snippet(source, frozenset(self.facts))


@dataclass
class Block:
    """The statements that share a cell of the export."""

    statements: list[Statement]
    facts: set[str]

    def text(self) -> str:
        return "\n".join(map(_text, self.statements)).strip("\n")

    def text_among_others(self) -> str:
        """Shows for itself what the end of a cell would."""
        *first, last = self.statements
        lines = [*map(_text, first), _text(last)]
        if self.facts & {"figure", "table"} and _may_show(last.node):
            lines[-1] = f"display({ast.unparse(last.node)})"
        if self.facts >= {"figure", "pyplot"} and not _shows_pyplot(last.node):
            lines.append("import matplotlib.pyplot as plt\nplt.show()")
        return "\n".join(lines).strip("\n")


def cells_of(history: Sequence[tuple[Piece, Role]]) -> list[Block]:
    chosen = _choose(history)
    cells = [Block([], set())]
    for piece, _ in history:
        shows = piece.facts & {"figure", "table", "unknown"}
        for statement in piece.statements:
            if statement not in chosen:
                continue
            node = statement.node
            failed = "failed" in piece.facts and statement is piece.statements[-1]
            cells[-1].statements.append(_forgiven(statement) if failed else statement)
            cells[-1].facts = piece.facts
            # The end of a cell closes pyplot's figures, so a table must not cut one in two.
            displays = isinstance(node, ast.Expr) and called(node.value) in ("display", "show")
            if shows and (_shows_pyplot(node) or (displays and shows == {"table"})):
                cells.append(Block([], set()))
        if shows and cells[-1].statements:
            cells.append(Block([], set()))
    return [cell for cell in cells if cell.statements]


def as_one_cell(cells: Sequence[Block]) -> str:
    texts = [*(cell.text_among_others() for cell in cells[:-1]), cells[-1].text()]
    return "\n\n".join(texts)


def _choose(history: Sequence[tuple[Piece, Role]]) -> set[Statement]:
    chosen: set[Statement] = set()
    needed: set[str] = set()
    for statement, writes, wanted in reversed(list(_effects(history))):
        if wanted or writes & needed:
            chosen.add(statement)
            if isinstance(statement.node, ast.Assign | ast.Import | ast.ImportFrom):
                needed -= statement.binds if _replaces(statement.node) else set()
            needed |= statement.reads
            if isinstance(statement.node, ast.Delete):
                needed |= statement.binds
    return chosen


def _replaces(node: ast.stmt) -> bool:
    """``import a.b`` and ``import a.c`` both bind ``a``, and both are needed."""
    return not isinstance(node, ast.Import) or all("." not in each.name for each in node.names)


def _effects(history: Sequence[tuple[Piece, Role]]) -> Iterator[tuple[Statement, set[str], bool]]:
    """Each statement, the names whose values it may decide, and whether it is wanted anyway."""
    sources: dict[str, set[str]] = {}
    imported: set[str] = set()
    users: set[str] = set()
    for piece, role in history:
        for statement in piece.statements:
            node, last = statement.node, statement is piece.statements[-1]
            if not isinstance(node, ast.For | ast.With | ast.FunctionDef | ast.ClassDef):
                users |= statement.reads - sources.keys()
            # A value may hold what it was made from, so a change to one may be a change to both.
            altered = statement.alters.union(*(sources.get(name, ()) for name in statement.alters))
            if not (isinstance(node, ast.Expr) and called(node.value) in _SETTINGS):
                altered -= imported
            made_from = statement.reads.union(*(sources.get(name, ()) for name in statement.reads))
            sources |= dict.fromkeys(statement.binds, made_from - imported)
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= statement.binds
            writes = statement.binds | altered
            if role == "dropped":  # What it did to the user's values went when they were set anew.
                writes -= users if piece.remade is None else users & piece.remade
            shown = last or (isinstance(node, ast.Expr) and called(node.value) == "display")
            shown &= bool(piece.facts & {"figure", "table"})
            wanted = shown or not statement.is_probe or "unknown" in piece.facts
            yield statement, writes, wanted and role == "wanted"


def _forgiven(statement: Statement) -> Statement:
    body = textwrap.indent(ast.unparse(statement.node), "    ")
    text = f"try:\n{body}\nexcept Exception:\n    pass  # It failed part way for the agent too."
    return Statement(statement.node, text)


def _text(statement: Statement) -> str:
    magic = isinstance(statement.node, ast.Expr) and as_magic(statement.node.value)
    return magic if magic and "\n" not in magic and magic[:2] != "%%" else statement.text


def _shows_pyplot(node: ast.stmt) -> bool:
    return (
        isinstance(node, ast.Expr) and called(node.value) == "show" and root(node.value) in _PYPLOT
    )


def _may_show(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and not (
        called(node.value) in _GIVES_NOTHING_TO_SHOW
        or root(node.value) in _PYPLOT
        or as_magic(node.value)
    )
