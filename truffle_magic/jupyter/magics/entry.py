"""The magics, and the rewrite that lets a cell await. Each reads its line and hands over."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from truffle_magic.compat.internals import cell_is_nested, cells_run_on_asyncio
from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.magics.grammar import agent_flags, shell_flags, truffle_help
from truffle_magic.jupyter.settings import Truffle

if TYPE_CHECKING:
    from truffle_magic.jupyter.session import Session
    from truffle_magic.stop.interrupts import Interrupts

_OUR_CELL = re.compile(r"(?:[ \t]*\n)*([ \t]*)%%(agent|shell)(?=\s|$)([^\n]*)\n?")


@magics_class
class TruffleMagics(Magics):
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        super().__init__(shell)
        self._shell, self._settings = shell, settings
        self._session: Session | None = None
        self._rewrote = False
        self._early: Interrupts | None = None

    @no_var_expand
    @cell_magic
    def agent(self, line: str, cell: str) -> None:
        raise TruffleError(
            "%%agent has to await, so it cannot run under another magic, through run_cell_magic "
            "or without %autoawait asyncio. Put it on the first line of a cell."
        )

    @no_var_expand
    @cell_magic("shell")  # type: ignore[arg-type]
    def shell_magic(self, line: str, cell: str) -> None:
        from truffle_magic.jupyter.magics.shell_cell import run_shell_blocking

        run_shell_blocking(self.session, self.session.new_cell(), line, cell)

    @no_var_expand
    @line_magic
    def truffle(self, line: str) -> None:
        from truffle_magic.jupyter.magics.commands import run_command

        run_command(self.session, line)

    agent.__doc__ = agent_flags().format_help()
    shell_magic.__doc__ = shell_flags().format_help()  # type: ignore[assignment]
    truffle.__doc__ = truffle_help()

    @property
    def session(self) -> Session:
        if self._session is None:
            from truffle_magic.jupyter.session import Session

            self._session = Session(self._shell, self._settings)
        return self._session

    def close(self) -> None:
        if self._session is not None:
            self._session.close()

    def rewrite(self, lines: list[str]) -> list[str]:
        """IPython does not await a magic, so our cells become an ``await`` of `run_cell`."""
        source = "".join(lines)
        found = _OUR_CELL.match(source)
        self._rewrote = bool(found) and cells_run_on_asyncio(self._shell) and not cell_is_nested()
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
        from truffle_magic.stop.interrupts import Interrupts

        self._early = Interrupts()
        return self._early.handle

    async def run_cell(self, name: str, line: str, body: str) -> object:
        early, self._early = self._early, None
        cell = self.session.new_cell(early)
        if name == "agent":
            from truffle_magic.jupyter.magics.agent_cell import run_agent

            return await run_agent(self.session, cell, line, body)
        from truffle_magic.jupyter.magics.shell_cell import run_shell

        await run_shell(self.session, cell, line, body)
        return None
