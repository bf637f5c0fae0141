"""What each top-level statement reads, binds and may change, as far as its text tells."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from IPython.core.inputtransformer2 import TransformerManager

from truffle_magic.undo.survey import globals_of

_LOOKING_FUNCTIONS = {"print", "display", "len", "type", "dir", "repr", "str", "help", "round"}
_LOOKING_FUNCTIONS |= {"isinstance", "hasattr", "int", "float", "range", "abs", "pprint"}
_LOOKING_METHODS = set(
    """head tail describe info isna isnull notna sum mean median min max std count nunique unique
    value_counts corr groupby sort_values round keys values items tolist to_list to_string any all
    duplicated memory_usage glimpse null_count format get_ipython""".split()  # noqa: SIM905
)
_DRAWING = {"plot", "hist", "scatter", "bar", "barh", "line", "boxplot", "imshow", "show"}
_TARGETS = {"out", "file", "buf"}
_SHELL = {"system", "getoutput"}
_LOOKING_MAGIC = re.compile(
    r"%(pinfo2?|psource|whos?|pwd|ls)\b.*|!(ls|pwd|cat|head|tail|wc)\b[^>|;&]*"
)
_REWRITTEN = re.compile(r"(?m)^([ \t]*)([\w, ]+= *)?(get_ipython\(\)\..*\))$")
_MAGICS_OF_CODE = {"time", "timeit", "capture", "prun", "job"}
_BY_STRING = {"eval", "exec", "globals", "locals", "vars"}
_WRITING = re.compile(r"to_(csv|parquet|excel|pickle|feather)|save.*|write.*|dump|unlink|rmtree")
_BEYOND_FILES = {"to_sql", "chdir"}
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INNER_SCOPES = (*SCOPES, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    text: str
    """With the comments above it."""
    reads: set[str] = field(default_factory=set)
    binds: set[str] = field(default_factory=set)
    alters: set[str] = field(default_factory=set)
    """The names whose values it may change in place."""
    acts: bool = False
    """Whether it may do more than work out a value, bind names and print."""
    leaves_kernel: bool = False
    """Whether it runs a command, changes the folder or seems to write a file."""
    is_opaque: bool = False
    """Whether it may change more than variables and files."""

    @property
    def is_probe(self) -> bool:
        return not (self.acts or self.binds or self.alters)

    def existing_files(self) -> set[str]:
        """Those that its strings name."""
        constants = (each.value for each in ast.walk(self.node) if isinstance(each, ast.Constant))
        return {each for each in constants if isinstance(each, str) and os.path.isfile(each)}


def parse(source: str) -> list[Statement]:
    """Of source that IPython has transformed. Empty if it does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    lines, statements, done = source.encode().splitlines(keepends=True), [], 0
    for node, following in zip(body, [*body[1:], None], strict=False):
        end = node.end_lineno or node.lineno
        own = lines[min(done, node.lineno - 1) : end]
        if following and following.lineno == end:
            own[-1] = own[-1][: node.end_col_offset]
        if done == node.lineno:
            own[0] = own[0][node.col_offset :]
        statements.append(studied(node, b"".join(own).decode().rstrip()))
        done = end
    return statements


@lru_cache(2_000)
def as_python(typed: str) -> str:
    """Empty if IPython cannot read it, in which case it did not run either."""
    try:
        return str(TransformerManager().transform_cell(typed))
    except Exception:
        return ""


def bound_by(node: ast.AST) -> set[str]:
    """The names that it binds itself, apart from the statements inside it."""
    if isinstance(node, ast.AnnAssign) and not node.value:
        return set()
    names = set(_bound(node))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
            for inner, outermost in _running(child):
                if outermost or isinstance(inner, ast.NamedExpr):
                    names.update(_bound(inner))
    return names


def needed_later(node: ast.AST) -> set[str]:
    """The globals that the functions which it defines will look up when they are called."""
    if not isinstance(node, (*SCOPES, ast.Assign, ast.AnnAssign)):
        return set()
    if not any(isinstance(each, (*SCOPES, ast.Lambda)) for each in ast.walk(node)):
        return set()
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(ast.Module([node], []), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError, RecursionError):
        return set()
    return set(globals_of(code, "LOAD"))


def as_magic(node: ast.AST) -> str | None:
    """The ``%magic`` or ``!command`` that IPython made this call of."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            words = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
            if method in _SHELL and words:
                return ("!!" if method == "getoutput" else "!") + words[0]
            if method in ("run_line_magic", "run_cell_magic") and len(words) > 1:
                return "\n".join(["%" * (len(words) - 1) + " ".join(words[:2]).strip(), *words[2:]])
    return None


def as_typed(statements: Sequence[Statement], *, is_cell: bool = True) -> str:
    """With magics as a person writes them. One of a whole cell has to be alone in `is_cell`."""
    match statements:
        case [Statement(ast.Expr(call))] if is_cell and (as_magic(call) or "").startswith("%%"):
            return str(as_magic(call)).rstrip("\n")
    text = "\n".join(each.text for each in statements).strip("\n")
    return _REWRITTEN.sub(_as_typed, text)


def _as_typed(line: re.Match[str]) -> str:
    match parse(line[3]):
        case [Statement(ast.Expr(call))] if (magic := as_magic(call)) and "\n" not in magic:
            if not (line[2] and magic.startswith("!")):
                return line[1] + (line[2] or "") + magic
            if magic.startswith("!!"):  # An assignment captures the output anyway.
                return line[1] + line[2] + magic[1:]
    return line[0]


def called(node: ast.AST) -> str:
    """The last name of what a call calls."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""


def root(node: ast.AST) -> str:
    """``df``, for ``df.loc[0].a()``."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def studied(top: ast.stmt, text: str = "") -> Statement:
    statement, nodes = Statement(top, text), list(ast.walk(top))
    for node in nodes:
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                statement.reads.add(name)
    if statement.reads & _BY_STRING:
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant)]
        statement.reads.update(re.findall(r"\w+", " ".join(texts)))
    for node, outermost in _running(top):
        if outermost or isinstance(node, ast.NamedExpr):
            statement.binds.update(_bound(node))
        match node:
            case (
                ast.Attribute(ctx=ast.Store() | ast.Del())
                | ast.Subscript(ctx=ast.Store() | ast.Del())
            ):
                statement.alters.add(root(node))
            case ast.AugAssign(target):
                statement.alters.add(root(target))
            case ast.Call():
                _study_call(node, statement)
            case ast.Await():
                statement.acts = True
    return statement


def _study_call(call: ast.Call, statement: Statement) -> None:
    name, keywords = called(call), {each.arg for each in call.keywords}
    if magic := as_magic(call):
        _study_magic(magic, statement)
        return
    looking = _LOOKING_FUNCTIONS if isinstance(call.func, ast.Name) else _LOOKING_METHODS
    if name == "get_ipython" or (name in looking and not (keywords & {"inplace", *_TARGETS})):
        return
    statement.acts = True
    statement.is_opaque |= name in _BEYOND_FILES
    statement.leaves_kernel |= name in _BEYOND_FILES or bool(_WRITING.fullmatch(name))
    if name not in _DRAWING:
        statement.alters.add(root(call))
    statement.alters.update(root(each.value) for each in call.keywords if each.arg in _TARGETS)
    if isinstance(call.func, ast.Name) or name == "shuffle" or "out" in keywords:
        statement.alters.update(map(root, [*call.args, *(each.value for each in call.keywords)]))


def _study_magic(magic: str, statement: Statement) -> None:
    if _LOOKING_MAGIC.fullmatch(magic):
        statement.reads.update(re.findall(r"[${](\w+)", magic))
        return
    statement.acts = True
    statement.is_opaque |= magic.startswith(("!", "%%bash", "%%sh", "%pip", "%cd"))
    statement.leaves_kernel |= statement.is_opaque or magic.startswith("%%writefile")
    head, _, body = magic.partition("\n")
    name, _, line = head.lstrip("%").partition(" ")
    statement.reads.update(re.findall(r"[${](\w+)", head))
    if name in _MAGICS_OF_CODE:
        code = body or re.sub(r"^(-\w ?\d* +)*", "", line)
        for inner in parse(as_python(code)):
            statement.reads |= inner.reads
            statement.binds |= inner.binds
            statement.alters |= inner.alters


def _running(top: ast.AST) -> Iterator[tuple[ast.AST, bool]]:
    """The nodes outside any function's body, and whether each is in the notebook's own scope."""
    waiting = [(top, True)]
    while waiting:
        node, outermost = waiting.pop()
        yield node, outermost
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            outermost &= not isinstance(node, _INNER_SCOPES)
            waiting += [(child, outermost) for child in ast.iter_child_nodes(node)]


def _bound(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store() | ast.Del()) | ast.NamedExpr(ast.Name(name)):
            return [name]
        case ast.ImportFrom(str(module), [ast.alias("*")]):
            members = getattr(sys.modules.get(module), "__dict__", {})
            return list(members.get("__all__") or (name for name in members if name[0] != "_"))
        case ast.alias(name, alias):
            return [alias or name.partition(".")[0]]
        case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
            return [name]
    return [node.name] if isinstance(node, SCOPES) else []
