"""Learns which statements of the user's cells really ran.

No comparison of values shows that ``n = 5`` ran when ``n`` was 5 already. So a statement that
matters is followed by an assignment to a hidden flag, which lives only as long as the cell. Unlike
a trace function, that costs a loop next to nothing, and leaves debuggers alone. The bodies of
functions and classes are never touched.
"""

import ast
import itertools
from collections.abc import Callable, Set
from dataclasses import dataclass

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.undo.statements import SCOPES, bound_by, studied


@dataclass(frozen=True)
class Executed:
    node: ast.AST
    binds: Set[str] = frozenset()
    uses: Set[str] = frozenset()
    """The names that it read on its way to making or changing something."""


class StatementTracker(ast.NodeTransformer):
    def __init__(self, shell: InteractiveShell, watched: Callable[[], Set[str] | None]) -> None:
        """`watched` gives the names to follow even inside blocks, or None to follow nothing."""
        self._shell, self._watched = shell, watched
        self._flags: dict[str, Executed] = {}
        self._begun: list[Executed] = []
        self._numbers = itertools.count()

    def visit(self, tree: ast.AST) -> ast.AST:
        if not isinstance(tree, ast.Module) or (watched := self._watched()) is None:
            return tree
        body: list[ast.stmt] = []
        for node in tree.body:
            statement = studied(node)
            if statement.reads and (statement.alters or statement.binds):
                started = Executed(node, uses=statement.reads)
                if body:
                    body.append(self._flag(started))
                else:  # %time treats a lone expression in its own way.
                    self._begun.append(started)
            flagged = self._flagged(node, watched, in_block=False)
            if node is tree.body[-1] and self._may_be_shown(node):
                flagged.reverse()  # IPython shows only the last statement.
            body += flagged
        tree.body = body
        return tree

    def take(self) -> list[Executed]:
        """What has run since the last call."""
        names = self._shell.user_ns
        executed, self._begun = self._begun, []
        for flag, each in list(self._flags.items()):
            if names.get(flag):
                names[flag] = False
                executed.append(each)
        return executed

    def clear(self) -> None:
        self._begun = []
        while self._flags:
            self._shell.user_ns.pop(self._flags.popitem()[0], None)

    def _may_be_shown(self, node: ast.stmt) -> bool:
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            return self._shell.ast_node_interactivity == "last_expr_or_assign"
        return isinstance(node, ast.Expr)

    def _flagged(self, node: ast.stmt, watched: Set[str], in_block: bool) -> list[ast.stmt]:
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            return [node]  # Nothing may come between two of them.
        binds = bound_by(node)
        if isinstance(node, SCOPES):
            return [node, self._flag(Executed(node, binds))]
        self._flag_blocks(node, watched)
        if isinstance(node, ast.For | ast.AsyncFor | ast.With | ast.AsyncWith):
            if binds & watched:
                node.body.insert(0, self._flag(Executed(node.body[0], binds)))
        elif binds & watched or (binds and not in_block):
            return [node, self._flag(Executed(node, binds))]
        return [node]

    def _flag_blocks(self, node: ast.AST, watched: Set[str]) -> None:
        for name in ("body", "orelse", "finalbody"):
            if block := getattr(node, name, None):
                block[:] = [new for old in block for new in self._flagged(old, watched, True)]
        for handler in getattr(node, "handlers", ()):
            self._flag_blocks(handler, watched)
        for case in getattr(node, "cases", ()):
            self._flag_blocks(case, watched)
            if binds := bound_by(case) & watched:
                case.body.insert(0, self._flag(Executed(case.body[0], binds)))

    def _flag(self, executed: Executed) -> ast.stmt:
        flag = f"__truffle_ran_{next(self._numbers)}__"
        self._flags[flag] = executed
        self._shell.user_ns[flag] = False  # Now, so that a loop over globals() sees no new key.
        assignment = ast.Assign([ast.Name(flag, ast.Store())], ast.Constant(True))
        return ast.fix_missing_locations(ast.copy_location(assignment, executed.node))
