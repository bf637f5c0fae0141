"""Keeps the model's code from ending the kernel or waiting for a key."""

import builtins
import getpass
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
