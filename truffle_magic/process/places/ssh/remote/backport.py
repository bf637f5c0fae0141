"""Gives Python 3.8 and 3.9 the few newer things that the keeper uses."""

import ast
import builtins
import fcntl
import os
import posix

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def install() -> "Callable[[str], ast.AST]":
    """Returns the function to parse the keeper's source with."""
    vars(fcntl).setdefault("F_SETPIPE_SZ", 1031)
    vars(posix).setdefault("waitstatus_to_exitcode", _exit_code)
    vars(builtins).update(_merge=_merge)
    return lambda source: ast.fix_missing_locations(_Rewriter().visit(ast.parse(source)))


class _Rewriter(ast.NodeTransformer):
    """Makes ``|=`` work on a dictionary."""

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        read = type(node.target)(**{**dict(ast.iter_fields(node.target)), "ctx": ast.Load()})
        merged = ast.Call(ast.Name("_merge", ast.Load()), [read, node.value], [])
        return ast.Assign([node.target], merged)


def _merge(target: "Any", more: "Any") -> "Any":
    if not isinstance(target, (dict, set)):
        return target | more
    target.update(more)
    return target


def _exit_code(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
