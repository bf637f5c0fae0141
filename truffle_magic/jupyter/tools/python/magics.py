"""IPython's syntax and magics within a call: what they need, and the few that cannot run there."""

import functools
import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from IPython.core import page
from IPython.core.error import UsageError
from IPython.core.inputtransformer2 import TransformerManager
from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell

from truffle_magic.compat.ipython import before_cell
from truffle_magic.core.patching import patched

_UNDERSCORES = {"_", "__", "___"}
_ANY = ""
_WAITS = "it waits for the user"
_UNLOADS = "truffle_magic", "it would unload the agent"
_REFUSED = {  # For each magic, the lines that it may not have, and why.
    ("cell", "agent"): (_ANY, "a turn is already running"),
    ("cell", "debug"): (_ANY, _WAITS),
    ("cell", "job"): (r"--(bg|keep)\b", "a job that outlasts the call needs a cell of its own"),
    ("cell", "shell"): (r"--(bg|keep)\b", "a job needs a cell of its own"),
    ("line", "config"): (r"Truffle\.\w+\s*=", "the settings are the user's"),
    ("line", "debug"): (_ANY, _WAITS),
    ("line", "edit"): (_ANY, _WAITS),
    ("line", "reload_ext"): _UNLOADS,
    ("line", "reset"): (_ANY, "it would delete the user's variables"),
    ("line", "truffle"): (r"^(?!\s*(help|history|jobs|usage|$))", "it acts on this very session"),
    ("line", "unload_ext"): _UNLOADS,
}


def as_python(shell: InteractiveShell, code: str) -> str:
    """With its lines where they were, since a traceback numbers them."""
    if code.strip() in ("exit", "quit"):
        raise _refusal(code.strip(), "it would end the kernel")
    # The shell would rewrite these to run as cells of their own.
    is_ours = code.lstrip().startswith(("%%agent", "%%shell", "%%job"))
    try:
        source: str = (TransformerManager() if is_ours else shell).transform_cell(code)
    except SyntaxError:
        return code  # The compiler words it better.
    return "\n" * (_blank_lines(code) - _blank_lines(source)) + source


@contextmanager
def hosting_magics(shell: InteractiveShell) -> Iterator[None]:
    with ExitStack() as undo:
        # These two would reach the page with the reply to the agent's cell, and could replace it.
        undo.enter_context(patched(page, "page", _print_page))
        undo.enter_context(patched(shell, "set_next_input", lambda text, **_: print(text)))
        for kind, name in _REFUSED:
            if usual := shell.find_magic(name, kind):
                table = shell.magics_manager.magics[kind]
                table[name] = _guarded(usual, kind, name)
                undo.callback(table.__setitem__, name, usual)
        yield


@contextmanager
def autoreloading(shell: InteractiveShell, code: str, source: str) -> Iterator[None]:
    """Its hooks alone: the others that IPython calls round a cell would take a call for a cell."""
    registry = shell.magics_manager.registry
    if before := getattr(registry.get("AutoreloadMagics"), "pre_run_cell", None):
        info = ExecutionInfo(code, False, False, True, None)
        info.transformed_cell = source
        before_cell(before, info)
    try:
        yield
    finally:
        if after := getattr(registry.get("AutoreloadMagics"), "post_execute_hook", None):
            after()


@contextmanager
def sparing_underscores(names: dict[str, Any]) -> Iterator[None]:
    """IPython stops keeping the last result in ``_`` once any code has bound that name."""
    before = {name: names[name] for name in _UNDERSCORES if name in names}
    try:
        yield
    finally:
        for name in _UNDERSCORES - before.keys():
            names.pop(name, None)
        names.update(before)


def _guarded(usual: Callable[..., Any], kind: str, name: str) -> Callable[..., Any]:
    @functools.wraps(usual)
    def magic(line: str, *args: Any, **options: Any) -> Any:
        pattern, reason = _REFUSED[kind, name]
        if re.search(pattern, line):
            raise _refusal(f"{'%%' if kind == 'cell' else '%'}{name} {line}".strip(), reason)
        if name not in ("shell", "job"):
            return usual(line, *args, **options)
        try:  # As under %%capture, it then opens no view of its own, which would clear the turn's.
            with redirect_stdout(printed := io.StringIO()):
                return usual(line, *args, **options)
        finally:
            print(printed.getvalue(), end="")

    return magic


def _refusal(what: str, reason: str) -> UsageError:
    return UsageError(f"{what} cannot run here, since {reason}. The user can run it in a cell.")


def _print_page(data: str | dict[str, str], *_: object, **__: object) -> None:
    print(data if isinstance(data, str) else data.get("text/plain", ""))


def _blank_lines(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")
