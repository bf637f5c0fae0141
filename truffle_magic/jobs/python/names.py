"""Which of the notebook's variables a cell needs: those that it may read before it assigns them."""

import ast
import re
import types
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from truffle_magic.jobs.python.worker.pickling import globals_used

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INNER = (*_SCOPES, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_TAKES_CODE_AS_TEXT = {"get_ipython", "eval", "exec", "globals", "locals"}


@dataclass
class Names:
    reads: set[str] = field(default_factory=set)
    in_text: set[str] = field(default_factory=set)
    """Words of its strings that may be variables, as in ``%time f(x)``, ``a > @x`` or SQL."""
    binds: set[str] = field(default_factory=set)
    """All that it may assign."""
    assigns: set[str] = field(default_factory=set)
    """Those that it is sure to assign, if it runs to its end."""
    imports: set[str] = field(default_factory=set)
    """The packages that it is sure to import."""
    code: types.CodeType | None = None


def names_in(python: str) -> Names:
    """Raises `SyntaxError`."""
    with warnings.catch_warnings(action="ignore"):  # The job will give them.
        tree = ast.parse(python)
        names = Names(code=_compiled(tree), binds=set(_bound(tree)))
        names.assigns = _follow(tree.body, set(), names.reads)
    texts = " ".join(str(x.value) for x in ast.walk(tree) if isinstance(x, ast.Constant))
    pattern = r"\w+" if names.reads & _TAKES_CODE_AS_TEXT else r"(?i)(?:@|\b(?:from|join)\s+)(\w+)"
    names.in_text = set(re.findall(pattern, texts))
    for node in tree.body:
        if isinstance(node, ast.Import):
            names.imports |= {each.name.partition(".")[0] for each in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.imports.add(node.module.partition(".")[0])
        else:
            break  # From here on, the cell may have installed it, or added its folder.
    return names


def _follow(block: Iterable[ast.stmt], bound: set[str], reads: set[str]) -> set[str]:
    """Adds to `reads`. Returns what is sure to be bound after the block."""

    def read(expression: ast.expr | None) -> None:
        if expression:
            _follow([ast.Expr(expression)], bound, reads)

    def assign(target: ast.expr, bound: set[str]) -> set[str]:
        return _follow([ast.Assign([target], ast.Constant(None))], bound, reads)

    for node in block:
        match node:
            case ast.If(test, body, other):
                read(test)
                bound = _follow(body, bound, reads) & _follow(other, bound, reads)
            case ast.While(test, body, other):
                read(test)
                _follow(body, bound, reads)
                _follow(other, bound, reads)
            case ast.For() | ast.AsyncFor():
                read(node.iter)
                _follow(node.body, assign(node.target, bound), reads)
                _follow(node.orelse, bound, reads)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    read(item.context_expr)
                    bound = assign(item.optional_vars, bound) if item.optional_vars else bound
                bound = _follow(node.body, bound, reads)
            case ast.Try() | ast.TryStar():
                after = _follow(node.body + node.orelse, bound, reads)
                for handler in node.handlers:
                    read(handler.type)
                    after &= _follow(handler.body, bound | {handler.name or ""}, reads)
                bound = after | _follow(node.finalbody, bound, reads)
            case ast.Match(subject, cases):
                read(subject)
                for case in cases:
                    inside = (x for x in ast.walk(case.pattern) if isinstance(x, ast.Name))
                    tests = map(ast.Expr, filter(None, (*inside, case.guard)))
                    _follow([*tests, *case.body], bound | set(_bound(case.pattern)), reads)
            case ast.Break() | ast.Continue() | ast.AnnAssign(value=None):
                pass
            case _:
                code = _compiled(ast.fix_missing_locations(ast.Module([node], [])))
                own = {node.name} if isinstance(node, ast.FunctionDef) else set()
                reads |= globals_used(code) - bound - own
                bound = bound | set(_bound(node, surely=True))
    return bound


def _bound(node: ast.AST, *, surely: bool = False) -> Iterator[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.MatchAs(name=str(name)):
            yield name
        case ast.alias(name, alias):
            yield alias or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
    if not (isinstance(node, _INNER) or (surely and isinstance(node, ast.NamedExpr))):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child, surely=surely)


def _compiled(module: ast.Module) -> types.CodeType:
    code: types.CodeType = compile(module, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return code
