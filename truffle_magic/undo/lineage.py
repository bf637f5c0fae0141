"""Tells whether two histories give the same values: by how each was made, or by its content."""

import ast
import hashlib
import sys
import textwrap
import types
from collections.abc import Iterable, Mapping
from typing import Any

from truffle_magic.core.limits import MB
from truffle_magic.notebook.cells import users_code
from truffle_magic.notebook.record import Execution
from truffle_magic.undo.statements import SCOPES, Statement, as_python, called, parse, studied

FILES = "<files>"
"""Stands for all that is outside the kernel, as if it were one variable."""

_CHANGING = {"pop", "popitem", "popleft", "next", "send", "setdefault", "read", "readline", "step"}
_CHANGING |= {"fit", "fit_transform", "partial_fit", "append", "extend", "update", "add"}
_RANDOM = ("rand", "seed", "shuffle", "sample", "choice", "normal", "uniform", "integers")
_MAX_BYTES = 64 * MB
_BYTES_OF_A_VALUE = 256
"""Counted for each object, so that the cap also bounds the time spent on small ones."""


def all_statements(execution: Execution) -> list[Statement]:
    source = users_code(execution.source) if execution.by == "user" else execution.source
    return parse(execution.python or as_python(source))


def broken_statement(execution: Execution) -> Statement | None:
    """The loop or block in which it failed or was stopped, which may have done part of its work."""
    if execution.outcome != "success":
        for each in all_statements(execution)[execution.finished :][:1]:
            if hasattr(each.node, "body") and (each.binds or each.alters):
                return each
    return None


def statements_of(execution: Execution) -> list[Statement]:
    """What took effect, as code that does the same again without failing."""
    statements = all_statements(execution)
    if execution.outcome == "success":
        return statements
    statements = statements[: execution.finished]
    if execution.outcome == "failed" and (broken := broken_statement(execution)):
        body = textwrap.indent(ast.unparse(broken.node), "    ")
        statements += parse(f"try:\n{body}\nexcept Exception:\n    pass  # It failed part way.")
    return statements


class Lineage:
    """For each name, a hash of the statements that made its value, and of what they read.

    Running ``x = 1`` twice leaves it as it was, and running ``x += 1`` twice does not.
    """

    def __init__(self, statements: Iterable[Statement] = (), modules: Iterable[str] = ()) -> None:
        self.hashes: dict[str, str] = {}
        self._modules = set(modules)
        self._functions: dict[str, tuple[set[str], set[str]]] = {}
        """What a call of each of the notebook's functions reads and writes."""
        for statement in statements:
            self.add(statement)

    def differences(self, other: "Lineage") -> set[str]:
        names = self.hashes.keys() | other.hashes.keys()
        return {name for name in names if self.hashes.get(name) != other.hashes.get(name)}

    def add(self, statement: Statement) -> set[str]:
        """Returns the names that it writes."""
        node, hashes = statement.node, self.hashes
        match node:
            case ast.Assign(
                [ast.Name(name)],
                ast.Name(origin) | ast.Call(ast.Attribute(_, "deepcopy"), [ast.Name(origin)]),
            ):
                for table in (hashes, self._functions):
                    _copy(table, origin, name)
                return {name}
            case ast.Delete() if not statement.alters:
                for name in statement.binds:
                    hashes.pop(name, None)
                return statement.binds
        reads, writes = set(statement.reads), self._writes(statement)
        if isinstance(node, SCOPES) or isinstance(getattr(node, "value", None), ast.Lambda):
            self._functions |= dict.fromkeys(statement.binds, (reads, self._writes_inside(node)))
            reads, writes = set(), statement.binds
        waiting = list(reads)
        while waiting:
            more_reads, more_writes = self._functions.get(waiting.pop(), (set(), set()))
            waiting += more_reads - reads
            reads, writes = reads | more_reads, writes | more_writes
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._modules |= statement.binds
        if writes:
            if hasattr(node, "body") and not isinstance(node, SCOPES):
                reads |= {name for name in writes if not _always_binds(node, name)}
            used = sorted(reads | (writes - statement.binds))
            made = short_hash(repr([ast.unparse(node), [hashes.get(name) for name in used]]))
            hashes |= dict.fromkeys(writes, made)
        return writes

    def _writes(self, statement: Statement) -> set[str]:
        node, alters = statement.node, statement.alters - {""}
        calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
        names = set(map(called, calls))
        if not any(word in name for name in names for word in _RANDOM):
            alters -= self._modules | self._functions.keys() | vars(sys.modules["builtins"]).keys()
            # A call whose value is wanted seldom changes anything.
            targets = node.targets if isinstance(node, ast.Assign) else [node]
            is_plain = all(isinstance(each, ast.Name) for each in targets)
            prints = isinstance(node, ast.Expr) and called(node.value) in ("print", "display")
            prints |= statement.leaves_kernel and any(
                name.startswith(("to_", "save")) for name in names
            )
            if (is_plain or prints) and not names & _CHANGING:
                alters = set()
        return statement.binds | alters | ({FILES} if statement.leaves_kernel else set())

    def _writes_inside(self, function: ast.AST) -> set[str]:
        local, shared, writes = set[str](), set[str](), set[str]()
        for node in ast.walk(function):
            if isinstance(node, ast.arg):
                local.add(node.arg)
            elif isinstance(node, ast.Global):
                shared.update(node.names)
            elif isinstance(node, ast.stmt) and node is not function:
                inner = studied(node)
                local |= inner.binds
                writes |= self._writes(inner)
        return writes - (local - shared)


def _copy(table: dict[str, Any], origin: str, name: str) -> None:
    if origin in table:
        table[name] = table[origin]
    else:
        table.pop(name, None)


def _always_binds(node: ast.stmt, name: str) -> bool:
    """A loop's own variable, as opposed to one that a branch may leave as it was."""
    own = [getattr(node, "target", None), *getattr(node, "items", ())]
    return any(getattr(x, "id", "") == name for each in own if each for x in ast.walk(each))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


def fingerprints(values: Mapping[str, object]) -> dict[str, str]:
    """The same in every process. Values that are too large or of an unknown kind are left out.

    Four digits notice a change, and are too few to confirm a guess at a password.
    """
    found, reader = {}, _Reader()
    for name, value in sorted(values.items()):
        try:
            found[name] = reader.read(value)[:4]
        except Exception:  # Whatever a library raises, the turn must not fail because of it.
            continue
    return found


class _Reader:
    def __init__(self) -> None:
        self._room = _MAX_BYTES

    def read(self, value: Any) -> str:
        self._take(_BYTES_OF_A_VALUE)
        cls = type(value)
        library = cls.__module__.partition(".")[0]
        if cls in (str, bytes):
            self._take(len(value))
        if value is None or cls in (bool, int, float, complex, str, bytes, range):
            return short_hash(repr(value))
        if cls in (list, tuple, dict, set, frozenset):
            self._take(len(value) * _BYTES_OF_A_VALUE, only_ask=True)
            parts = [self.read(each) for each in (value.items() if cls is dict else value)]
            return short_hash(repr(sorted(parts) if cls in (set, frozenset) else parts))
        if library == "numpy" and hasattr(value, "tobytes") and not value.dtype.hasobject:
            self._take(value.nbytes)
            return hashlib.sha256(value.tobytes()).hexdigest()
        if library == "pandas" and cls.__name__ in ("DataFrame", "Series"):
            self._take(value.size * 32)
            return self.read(sys.modules["pandas"].util.hash_pandas_object(value).to_numpy())
        if library == "polars" and cls.__name__ == "DataFrame":
            self._take(value.estimated_size())
            return self.read(value.hash_rows().sum())
        if library == "__main__" or cls is types.SimpleNamespace:
            return self.read(object.__getattribute__(value, "__dict__"))
        raise TypeError

    def _take(self, size: int, *, only_ask: bool = False) -> None:
        if size > self._room:
            raise ValueError
        if not only_ask:
            self._room -= size
