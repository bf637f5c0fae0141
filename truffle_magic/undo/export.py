"""Makes cells of the record of what ran, which give the same variables, figures and tables."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import listed, one_line
from truffle_magic.notebook.cells import is_prompt, users_code
from truffle_magic.notebook.record import Execution
from truffle_magic.undo.lineage import Lineage, broken_statement
from truffle_magic.undo.pieces import Piece, flat
from truffle_magic.undo.statements import Statement, as_magic, as_typed, called, root

_PYPLOT = {"plt", "pyplot", "sns", "ax", "axes", "axs"}
_GIVES_NOTHING_TO_SHOW = {"show", "display", "print", "plot", "hist", "savefig", "tight_layout"}
_SETTINGS = {"seed", "manual_seed", "use", "set_option", "chdir", "append", "insert"}


@dataclass
class Block:
    """The statements that share a cell of the export."""

    statements: list[Statement]
    facts: set[str]

    def text(self) -> str:
        return as_typed(self.statements)

    def text_among_others(self) -> str:
        """Shows for itself what the end of a cell would."""
        *first, last = self.statements
        lines = [as_typed(self.statements, is_cell=False)]
        if self.facts & {"figure", "table"} and _may_show(last.node):
            lines = [as_typed(first, is_cell=False), f"display({ast.unparse(last.node)})"]
        if self.facts >= {"figure", "pyplot"} and not _shows_pyplot(last.node):
            lines.append("import matplotlib.pyplot as plt\nplt.show()")
        return "\n".join(lines).strip("\n")


def whole_notebook(pieces: Sequence[Piece]) -> list[tuple[str, str]]:
    """The type and source of a cell for each execution, and for each prompt."""
    _refuse_what_a_stop_made(pieces)
    cells = []
    for piece in pieces:
        execution = piece.execution
        if is_prompt(execution.source):
            prompt = execution.source.strip().partition("\n")[2]
            cells.append(("markdown", "\n".join(f"> {line}" for line in prompt.splitlines())))
        elif execution.by == "user" and execution.outcome == "success":
            cells.append(("code", users_code(execution.source)))
        else:
            cells.append(("code", as_typed(piece.statements)))
    if any(source.lstrip().startswith(("%%shell", "%%job")) for _, source in cells):
        cells.insert(0, ("code", "%load_ext truffle_magic"))
    return [(kind, source) for kind, source in cells if source.strip()]


def agents_cells(
    pieces: Sequence[Piece], is_wanted: Callable[[Execution], bool], *, only_those: bool
) -> list[Block] | None:
    """Cells to run after the notebook's own. None if that order would give other values.

    With `only_those`, the values that the wanted code did not make are of no account.
    """
    chosen = _choose(pieces, is_wanted)
    latest = {p.execution.cell or p.execution.source: p for p in pieces if _is_cell(p.execution)}
    exported = Lineage([*flat(latest.values()), *(s for s in flat(pieces) if s in chosen)])
    real, names = Lineage(), set[str]()
    for piece in pieces:
        counts = is_wanted(piece.execution) or (_is_cell(piece.execution) and not only_those)
        for statement in piece.statements:
            written = real.add(statement)
            if counts:
                names |= written
    if only_those:  # The user may have gone on with them since.
        names &= {name for each in chosen for name in each.binds | each.alters}
    if chosen and real.differences(exported) & names:
        return None
    return _blocks(pieces, chosen)


def as_one_cell(cells: Sequence[Block]) -> str:
    if len(cells) == 1:
        return cells[0].text()
    last = as_typed(cells[-1].statements, is_cell=False)
    return "\n\n".join([*(cell.text_among_others() for cell in cells[:-1]), last])


def _is_cell(execution: Execution) -> bool:
    return execution.by == "user" or execution.cell is not None


def _refuse_what_a_stop_made(pieces: Sequence[Piece]) -> None:
    undone = {p.execution.turn for p in pieces if "clean" in p.execution.facts}
    real, doubted = Lineage(), Lineage()
    stopped = None
    for piece in pieces:
        execution = piece.execution
        for statement in piece.statements:
            real.add(statement)
            doubted.add(statement)
        is_cut = execution.outcome == "stopped" and execution.turn not in undone
        if is_cut and (broken := broken_statement(execution)):
            doubted.add(broken)
            stopped = broken
    if stopped and (names := real.differences(doubted) & real.hashes.keys()):
        raise TruffleError(
            f"No code can give {listed(sorted(names))} again, since a stop cut short "
            f"{one_line(stopped.text, 60)!r}. Make them anew, and then export."
        )


def _blocks(pieces: Sequence[Piece], chosen: set[Statement]) -> list[Block]:
    cells = [Block([], set())]
    for piece in pieces:
        facts = piece.execution.facts
        shows = facts & {"figure", "table", "unknown"}
        for statement in piece.statements:
            if statement not in chosen:
                continue
            node = statement.node
            is_cell_magic = (as_magic(getattr(node, "value", node)) or "").startswith("%%")
            if is_cell_magic:
                cells.append(Block([], set()))
            cells[-1].statements.append(statement)
            cells[-1].facts = facts
            # The end of a cell closes pyplot's figures, so a table must not cut one in two.
            displays = isinstance(node, ast.Expr) and called(node.value) in ("display", "show")
            if (
                is_cell_magic
                or (shows and _shows_pyplot(node))
                or (displays and shows == {"table"})
            ):
                cells.append(Block([], set()))
        if shows and cells[-1].statements:
            cells.append(Block([], set()))
    return [cell for cell in cells if cell.statements]


def _choose(pieces: Sequence[Piece], is_wanted: Callable[[Execution], bool]) -> set[Statement]:
    """The wanted statements, and those of other turns that they need."""
    chosen: set[Statement] = set()
    needed: set[str] = set()
    for statement, writes, execution, matters in reversed(list(_effects(pieces))):
        is_cell = _is_cell(execution)
        if not (writes & needed or (matters and is_wanted(execution) and not is_cell)):
            continue
        if not is_cell:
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


def _effects(pieces: Sequence[Piece]) -> Iterator[tuple[Statement, set[str], Execution, bool]]:
    """Each statement, the names whose values it may decide, and whether it does more than look."""
    sources: dict[str, set[str]] = {}
    imported: set[str] = set()
    last_calls = {p.execution.turn: p for p in pieces if p.execution.by == "agent"}
    for piece in pieces:
        execution = piece.execution
        # What a turn printed last is most often its answer.
        is_answer = last_calls.get(execution.turn) is piece and execution.outcome == "success"
        for statement in piece.statements:
            node, last = statement.node, statement is piece.statements[-1]
            name = called(node.value) if isinstance(node, ast.Expr) else ""
            # A value may hold what it was made from, so a change to one may be a change to both.
            altered = statement.alters.union(*(sources.get(each, ()) for each in statement.alters))
            if name not in _SETTINGS:
                altered -= imported
            made_from = statement.reads.union(*(sources.get(each, ()) for each in statement.reads))
            sources |= dict.fromkeys(statement.binds, made_from - imported)
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= statement.binds
            shown = (last or name == "display") and bool(execution.facts & {"figure", "table"})
            shown |= (is_answer and name == "print") or "unknown" in execution.facts
            yield statement, statement.binds | altered, execution, shown or not statement.is_probe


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
