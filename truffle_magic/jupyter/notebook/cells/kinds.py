"""Which type of cell the model's source is for."""

import ast
import re
import warnings

MARKDOWN = "%%markdown\n"

_MARKED = re.compile(r"\s*%%markdown[ \t]*\r?\n")
_CELL_MAGIC = re.compile(r"\s*%%[a-zA-Z]")
_ESCAPE = re.compile(r"(?m)^([ \t]*)(?:\w+ = )?[%!][a-z].*")
_SIGN_OF_CODE = re.compile(r"\w[(\[]|\w\.[a-z_]|\d [-+*/]+ \d|=")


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
