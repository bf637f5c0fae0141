"""The private parts of IPython, and those that versions before 9 lack."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from truffle_magic.compat.parts import Part
from truffle_magic.core.patching import wrapped

_SHELL, _KERNEL_SHELL = "IPython.core.interactiveshell", "ipykernel.zmqshell"
_CAPTURE = "all_cells does not cover x = !cmd"
_SYSTEM = Part("IPython", "system", "all_cells does not cover !cmd")
_KERNEL_SYSTEM = Part("ipykernel", "system", _SYSTEM.cost)
_GETOUTPUT = Part("IPython", "getoutput", _CAPTURE)
_GETOUTPUT_AND_CODE = Part("IPython", "get_output_error_code", _CAPTURE)
_SH = Part("IPython", "sh", "!cmd follows a change of $SHELL")
_OUTPUTS = Part(
    "IPython",
    "outputs",
    "the agent is not told what was printed before %load_ext",
    "history of outputs",
)
_EXCEPTIONS = Part(
    "IPython", "exceptions", "the agent is not told of errors before %load_ext", "history of errors"
)
_TIME = Part(
    "IPython",
    "time",
    "Run All goes on after a timed cell is stopped",
    "%%time that passes on a stop",
)


def probe(shell: Any) -> None:
    past_outputs(shell)
    past_errors(shell)
    if sys.modules["IPython"].version_info < (8, 3):
        _TIME.note_missing()


def past_outputs(shell: Any) -> Mapping[int, Any]:
    """By the number of the cell."""
    return (shell.history_manager and _OUTPUTS.of(shell.history_manager)) or {}


def past_errors(shell: Any) -> Mapping[int, Any] | None:
    """By the number of the cell. None where IPython keeps none."""
    return _EXCEPTIONS.of(shell.history_manager) if shell.history_manager else None


def before_cell(hook: Callable[..., object], info: object) -> None:
    """Call a `pre_run_cell` hook. IPython 7 lets one go without the argument."""
    hook(info) if inspect.signature(hook).parameters else hook()


@contextmanager
def running_commands_with(
    system: Callable[[str, str], int],
    getoutput: Callable[[str], str],
    getoutput_and_code: Callable[[str], tuple[str, str, int]],
) -> Iterator[None]:
    """Replace only the last step, so that expansion, `SList` and `_exit_code` stay IPython's own.

    `system` is given the shell to use, and the command.
    """

    def in_its_shell(original: Any, command: str) -> int:
        program = _SH.of(getattr(original, "__self__", None))
        return system(program or os.environ.get("SHELL", "sh"), command)

    replacements: list[tuple[str, Part, Callable[..., object]]] = [
        (_SHELL, _SYSTEM, in_its_shell),
        (_KERNEL_SHELL, _KERNEL_SYSTEM, in_its_shell),
        (_SHELL, _GETOUTPUT, lambda _, command: getoutput(command)),
    ]
    # Only this setting leads there, and an IPython without it has nothing to cover.
    if hasattr(sys.modules[_SHELL].InteractiveShell, "system_raise_on_error"):
        replacements += [(_SHELL, _GETOUTPUT_AND_CODE, lambda _, line: getoutput_and_code(line))]
    with ExitStack() as undo:
        for name, part, replacement in replacements:
            if (module := sys.modules.get(name)) and part.of(module):
                undo.enter_context(wrapped(module, part.name, replacement))
        yield
