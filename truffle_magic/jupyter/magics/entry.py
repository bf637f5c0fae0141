"""The magics, and the rewrite that lets a cell await. Each reads its line and hands over."""

import re
import traceback
from collections.abc import Callable

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from truffle_magic.jupyter.magics.grammar import agent_flags, shell_flags, truffle_help
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.settings import Truffle

OUR_CELL = re.compile(r"(?:[ \t]*\n)*([ \t]*)%%(agent|shell)(?=\s|$)([^\n]*)\n?")


@magics_class
class TruffleMagics(Magics):
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        super().__init__(shell)
        self.session = Session(shell, settings)
        self._rewrote = False

    @no_var_expand
    @cell_magic
    def agent(self, line: str, cell: str) -> object:
        """For a cell that cannot await, such as one under ``%%time``."""
        from truffle_magic.jupyter.magics.agent_cell import run_agent_blocking

        return run_agent_blocking(self.session, line, cell)

    @no_var_expand
    @cell_magic("shell")  # type: ignore[arg-type]
    def shell_magic(self, line: str, cell: str) -> None:
        """For a cell that cannot await, such as one under ``%%time``."""
        from truffle_magic.jupyter.magics.shell_cell import running_shell

        with running_shell(self.session, line, cell) as attendance:
            if attendance:
                attendance.over.join()

    @no_var_expand
    @line_magic
    def truffle(self, line: str) -> None:
        from truffle_magic.jupyter.magics.commands import run_command

        run_command(self.session, line)

    agent.__doc__ = agent_flags().format_help()
    shell_magic.__doc__ = shell_flags().format_help()  # type: ignore[assignment]
    truffle.__doc__ = truffle_help()

    def rewrite(self, lines: list[str]) -> list[str]:
        """IPython does not await a magic, so our cells become an ``await`` of `run_cell`."""
        source = "".join(lines)
        found = OUR_CELL.match(source)
        self._rewrote = bool(found) and self.session.awaits_cells and not _cell_is_nested()
        if not found or not self._rewrote:
            return lines
        indent, name, line = found.groups()
        body = source[found.end() :]
        body = re.sub(rf"(?m)^{indent}", "", body) if indent else body
        owner = f"get_ipython().magics_manager.registry[{type(self).__name__!r}]"
        return [f"await {owner}.run_cell({name!r}, {line!a}, {body!a})\n"]

    rewrite.has_side_effects = True  # type: ignore[attr-defined]  # Keeps it out of is_complete.

    def early_handler(self) -> Callable[..., object] | None:
        """If the cell about to start is ours, the SIGINT handler that it will have."""
        rewrote, self._rewrote = self._rewrote, False
        if not rewrote:
            return None
        from truffle_magic.stop.interrupts import EarlyPress

        return EarlyPress()

    async def run_cell(self, name: str, line: str, body: str) -> object:
        self.session.stay_ready()
        if name == "agent":
            from truffle_magic.jupyter.magics.agent_cell import run_agent

            return await run_agent(self.session, line, body)
        from truffle_magic.jupyter.magics.shell_cell import running_shell

        with running_shell(self.session, line, body) as attendance:
            if attendance:
                await attendance.wait()
        return None


def _cell_is_nested() -> bool:
    """Whether another cell is running this one, as ``%%capture`` does. It could not await then."""
    running = InteractiveShell.run_code.__code__
    return any(frame.f_code is running for frame, _ in traceback.walk_stack(None))
