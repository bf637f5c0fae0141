"""Keeps the model's code from ending the kernel, waiting for a key or swallowing an interrupt."""

import builtins
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.internals import input_methods, patch
from truffle_magic.jupyter.notebook.python.evaluate import short_traceback


@contextmanager
def contained(shell: InteractiveShell, owns_caller: Callable[[], bool]) -> Iterator[None]:
    """Other threads and tasks, for which `owns_caller` is false, notice nothing."""
    replacements: list[tuple[object, str, Callable[..., Any]]] = [
        (shell, "ask_exit", sys.exit),
        (shell, "showtraceback", _print_error),  # A repr that raises is reported through this.
        (builtins, "input", _refuse_input),
        *((kernel, name, _refuse_input) for kernel, name in input_methods(shell)),
    ]
    if os.name == "posix":
        replacements.append((os, "system", _system))
    with ExitStack() as undo:
        for target, name, replacement in replacements:
            if original := getattr(target, name, None):
                undo.callback(patch(target, name, _either(owns_caller, replacement, original)))
        yield


def _either(
    ours: Callable[[], bool], replacement: Callable[..., Any], original: Callable[..., Any]
) -> Callable[..., Any]:
    return lambda *args, **options: (replacement if ours() else original)(*args, **options)


def _print_error(*_: object, **__: object) -> None:
    if error := sys.exception():
        print(short_traceback(error), file=sys.stderr)


def _refuse_input(*_: object, **__: object) -> NoReturn:
    raise EOFError("Code in this tool cannot ask for input. Ask the user in your reply.")


def _system(command: str) -> int:
    """C's `system` has the kernel ignore SIGINT while it waits, so the press would be lost."""
    code = subprocess.call(command, shell=True)
    return -code if code < 0 else code << 8
