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
    vars(builtins).update(_merge=_merge, _removesuffix=_removesuffix)
    return lambda source: ast.fix_missing_locations(_Rewriter().visit(ast.parse(source)))


class _Rewriter(ast.NodeTransformer):
    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        read = type(node.target)(**{**dict(ast.iter_fields(node.target)), "ctx": ast.Load()})
        return ast.Assign([node.target], _call("_merge", read, node.value))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "removesuffix":
            return _call("_removesuffix", node.func.value, *node.args)
        return node


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _merge(target: "Any", more: "Any") -> "Any":
    if not isinstance(target, (dict, set)):
        return target | more
    target.update(more)
    return target


def _removesuffix(text: str, suffix: str) -> str:
    return text[: len(text) - len(suffix)] if text.endswith(suffix) else text


def _exit_code(status: int) -> int:
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
