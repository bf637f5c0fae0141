"""Keeps the model's code from ending the kernel or waiting for a key."""

import builtins
import getpass
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipykernel import input_methods, kernel_of
from truffle_magic.core.patching import wrapped
from truffle_magic.jupyter.tools.python.evaluate import short_traceback
from truffle_magic.stop.owner import Owner, current_owner


@contextmanager
def contained(shell: InteractiveShell, owner: Owner) -> Iterator[None]:
    """The threads and tasks of other owners notice nothing."""

    def either(replacement: Any, original: Any, /, *args: object, **options: object) -> object:
        return (replacement if current_owner() is owner else original)(*args, **options)

    asking = [(builtins, "input"), (getpass, "getpass"), *input_methods(kernel_of(shell))]
    replacements: list[tuple[object, str, Callable[..., Any]]] = [
        (shell, "ask_exit", sys.exit),
        (shell, "showtraceback", _print_error),  # A repr that raises is reported through this.
        *((target, name, _refuse_input) for target, name in asking),
    ]
    with ExitStack() as undo:
        for target, name, replacement in replacements:
            undo.enter_context(wrapped(target, name, partial(either, replacement)))
        yield


def _print_error(*_: object, **__: object) -> None:
    if error := sys.exception():
        print(short_traceback(error), file=sys.stderr)


def _refuse_input(*_: object, **__: object) -> NoReturn:
    raise EOFError("Code in this tool cannot ask for input. Ask the user in your reply.")


Carried = dict[ContextVar[Any], tuple[object, object]]
"""What each context variable held before the model's code set it, and what it was set to."""


@contextmanager
def carrying(carried: Carried) -> Iterator[None]:
    """Each call is a task, which would forget settings such as those of `numpy.seterr`."""
    usual = copy_context()
    for variable, (before, after) in carried.items():
        if usual.get(variable) is before:  # Or the user has set it since.
            variable.set(after)
    try:
        yield
    finally:
        for variable, value in copy_context().items():
            if value is not usual.get(variable):
                carried[variable] = usual.get(variable), value
