"""Compiles and runs one piece of code, and words its error."""

import ast
import codeop
import hashlib
import inspect
import linecache
import os
import traceback
from collections.abc import Callable
from itertools import groupby
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.text import clean, shorten
from truffle_magic.stop.user_code import MODEL_CODE

_MAX_FRAMES = 6
_MAX_MESSAGE_CHARS = 2_000


async def evaluate(
    shell: InteractiveShell,
    code: str,
    source: str,
    signal: AbortSignal,
    on_finished: Callable[[], object],
) -> object:
    """Run `source`, which is `code` as Python and may await. Returns what a cell would show."""
    # The same name on every run, since warnings print it.
    filename = f"{MODEL_CODE}{hashlib.sha256(clean(code).encode()).hexdigest()[:8]}>"
    lines, as_typed = source.splitlines(keepends=True), code.splitlines(keepends=True)
    lines = as_typed if len(as_typed) == len(lines) else lines
    linecache.cache[filename] = (len(code), None, lines, filename)
    body = ast.parse(source, filename).body
    pieces: list[tuple[Any, str]] = [(ast.Module([statement], []), "exec") for statement in body]
    if body and isinstance(body[-1], ast.Expr):
        pieces[-1] = ast.Expression(body[-1].value), "eval"
    compiler = codeop.Compile()  # It carries a __future__ import on to the later pieces.
    compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    value = None
    # One statement at a time, as in a cell: Python looks for a signal after a call, but not after
    # an operator, however long that took.
    for compiled in [compiler(piece, filename, mode) for piece, mode in pieces]:
        signal.raise_if_aborted()
        value = eval(compiled, shell.user_global_ns, shell.user_ns)
        if compiled.co_flags & inspect.CO_COROUTINE:
            value = await value
        on_finished()
    return None if value is None or _semicolon_follows(body[-1], source) else value


def _semicolon_follows(statement: ast.stmt, source: str) -> bool:
    line = source.encode().splitlines()[(statement.end_lineno or 0) - 1]  # Columns count bytes.
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def short_traceback(error: BaseException) -> str:
    """The lines of the user's and the model's code, then the error. A library's lines differ from
    one version to the next, and only the library's name helps.
    """
    if isinstance(error, UsageError):
        return f"UsageError: {error}"
    steps = []
    for frame, number in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        filename, name = frame.f_code.co_filename, frame.f_code.co_name
        if package == __name__.partition(".")[0]:
            continue
        local = package == "__main__" or filename.startswith(os.path.join(_folder(), ""))
        if local and "site-packages" not in filename:
            file = "" if package == "__main__" else f"{os.path.basename(filename)}, "
            where = "" if name == "<module>" else f", in {name}"
            source = linecache.getline(filename, number or 0).strip()[:200]
            steps.append(f"  {file}line {number}{where}: {source}")
        elif steps:
            steps.append(f"  in {package}")
    steps = [step for step, _ in groupby(steps)]
    if len(steps) > _MAX_FRAMES:
        steps[_MAX_FRAMES // 2 : -_MAX_FRAMES // 2] = ["  …"]
    return "\n".join([*(["Traceback:", *steps] if steps else []), _message(error)])


def _message(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(MODEL_CODE):
        line = (error.text or "").strip()[:200]
        return f"{type(error).__name__}: {error.msg}, on line {error.lineno}: {line}"
    inner = error.exceptions[:3] if isinstance(error, BaseExceptionGroup) else ()
    lines = [line for each in (error, *inner) for line in traceback.format_exception_only(each)]
    return shorten("".join(lines).rstrip(), _MAX_MESSAGE_CHARS)


def _folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.devnull
