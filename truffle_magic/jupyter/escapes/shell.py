"""``!cmd``, ``x = !cmd`` and ``%%script``, as IPython runs them, but under the keeper."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import StringIO
from subprocess import CalledProcessError
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.encoding import DEFAULT_ENCODING
from IPython.utils.process import arg_split  # type: ignore[attr-defined]

from truffle_magic.compat.ipython import running_commands_with
from truffle_magic.core.patching import wrapped
from truffle_magic.jupyter.escapes.foreground import on_pipes, on_terminal, run_in_foreground
from truffle_magic.jupyter.escapes.outlet import Outlet
from truffle_magic.jupyter.settings import Truffle


@contextmanager
def keeping_commands(shell: InteractiveShell, settings: Truffle) -> Iterator[None]:
    with ExitStack() as undo:
        if os.name == "posix":  # Windows has no keeper.
            ours = _Commands(shell, settings)
            undo.enter_context(running_commands_with(ours.system, ours.output, ours.both_outputs))
            # ``%%bash`` and its kin call this method, but ``%%script`` was registered as it.
            usual = shell.find_cell_magic("script")
            if hasattr(magics := getattr(usual, "__self__", None), "shebang"):
                undo.enter_context(wrapped(magics, "shebang", ours.script))
                table = shell.magics_manager.magics["cell"]
                table["script"] = magics.shebang  # type: ignore[union-attr]
                undo.callback(table.update, script=usual)
        yield


class _Commands:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self._shell, self._settings = shell, settings

    def system(self, program: str, command: str) -> int:
        launch = on_terminal([program, "-c", command])
        outlet = Outlet(sys.stdout, DEFAULT_ENCODING)
        status = run_in_foreground(launch, self._settings.limits(), outlet, tty=True)
        return 128 - status if status > 128 else status

    def output(self, command: str) -> str:
        self._capture(command, text := StringIO())
        return text.getvalue()

    def both_outputs(self, command: str) -> tuple[str, str, int]:
        status = self._capture(command, out := StringIO(), err := StringIO())
        return out.getvalue(), err.getvalue(), status

    def script(self, usual: Any, line: str, cell: str) -> None:
        flags, argv = usual.parser.parse_known_args(arg_split(line, posix=True))
        if flags.bg or not (argv and shutil.which(argv[0])):
            usual(line, cell)
            return
        source = (cell if cell.endswith("\n") else cell + "\n").encode(errors="replace")
        captured = {name: StringIO() for name in (flags.out, flags.err) if name}
        out = Outlet(captured.get(flags.out, sys.stdout), "utf-8")
        err = Outlet(captured.get(flags.err, sys.stderr), "utf-8")
        try:
            launch = on_pipes(argv, source, apart=True)
            status = run_in_foreground(launch, self._settings.limits(), out, err)
        finally:
            self._shell.user_ns.update({name: text.getvalue() for name, text in captured.items()})
        if status and flags.raise_error:
            raise CalledProcessError(status, source)

    def _capture(self, command: str, *texts: StringIO) -> int:
        argv = [os.environ.get("SHELL", "/bin/sh"), "-c", command]
        outlets = [Outlet(text, DEFAULT_ENCODING) for text in texts]
        launch = on_pipes(argv, b"", apart=len(texts) > 1)
        return run_in_foreground(launch, self._settings.limits(), *outlets)
