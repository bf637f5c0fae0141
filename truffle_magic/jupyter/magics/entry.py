"""The magics, and the rewrite that lets a cell await. Each reads its line and hands over."""

import functools
import re
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.settings import Truffle

if TYPE_CHECKING:
    from truffle_magic.jobs.submission import Submission

OUR_CELL = re.compile(r"(?:[ \t]*\n)*([ \t]*)%%(agent|shell|job)(?=\s|$)([^\n]*)\n?")
_LINE_END = re.compile(r"\r\n?")


def _helpful(name: str, summary: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Answers ``--help`` and ``?``. The help is built only then, which keeps loading quick."""

    def decorate(magic: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(magic)
        def run(self: Magics, line: str, *cell: str) -> Any:
            if cell and _asks_for_help(name, line):
                return print(_help(name))
            return magic(self, line, *cell)

        run.__doc__ = f"{summary} For more, add --help."
        vars(run)["getdoc"] = lambda: _help(name)
        return run

    return decorate


@magics_class
class TruffleMagics(Magics):
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        super().__init__(shell)
        self.session = Session(shell, settings)
        self._rewrote = False

    @no_var_expand
    @cell_magic
    @_helpful("agent", "Send the cell to an agent that has tools.")
    def agent(self, line: str, cell: str) -> object:
        """For a cell that cannot await, such as one under ``%%time``."""
        from truffle_magic.jupyter.magics.agent_cell import run_agent_blocking

        return run_agent_blocking(self.session, line, cell)

    @no_var_expand
    @cell_magic("shell")  # type: ignore[arg-type]
    @_helpful("shell", "Run the cell in bash, with live output.")
    def shell_magic(self, line: str, cell: str) -> None:
        """For a cell that cannot await, such as one under ``%%time``."""
        self._block_on("shell", line, cell)

    @no_var_expand
    @cell_magic
    @_helpful("job", "Run the cell's Python in a process of its own, as a job.")
    def job(self, line: str, cell: str) -> None:
        """For a cell that cannot await, such as one under ``%%time``."""
        self._block_on("job", line, cell)

    def _block_on(self, name: str, line: str, body: str) -> None:
        with self._running(name, line, body) as submission:
            if submission:
                submission.over.join()

    def _running(
        self, name: str, line: str, body: str
    ) -> "AbstractContextManager[Submission | None]":
        body = _LINE_END.sub("\n", body)  # For bash, a comment would run on past a lone CR.
        if name == "job":
            from truffle_magic.jupyter.magics.job_cell import running_job

            return running_job(self.session, line, body)
        from truffle_magic.jupyter.magics.shell_cell import running_shell

        return running_shell(self.session, line, body)

    @no_var_expand
    @line_magic
    @_helpful("truffle", "Manage the conversation, the jobs and the set-up.")
    def truffle(self, line: str) -> None:
        from truffle_magic.jupyter.magics.commands import run_command

        run_command(self.session, line)

    def rewrite(self, lines: list[str]) -> list[str]:
        """IPython does not await a magic, so our cells become an ``await`` of `run_cell`."""
        source = _LINE_END.sub("\n", "".join(lines))
        found = OUR_CELL.match(source)
        if found and _asks_for_help(found[2], found[3]):
            self._rewrote = False
            # With a body, since IPython refuses a cell magic that has none.
            return [f"get_ipython().run_cell_magic({found[2]!r}, '--help', ' ')\n"]
        self._rewrote = bool(found) and self.session.awaits_cells and not cell_is_running()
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
        if name == "agent":
            from truffle_magic.jupyter.magics.agent_cell import run_agent

            return await run_agent(self.session, line, body)
        with self._running(name, line, body) as submission:
            if submission:
                await submission.wait()
        return None


def _asks_for_help(name: str, line: str) -> bool:
    if "-h" not in line:
        return False
    from truffle_magic.jupyter.magics.grammar import cell_flags

    return cell_flags(name).is_asked_for_help(line)


def _help(name: str) -> str:
    from truffle_magic.jupyter.magics.grammar import cell_flags, truffle_help

    return truffle_help() if name == "truffle" else cell_flags(name).format_help().rstrip()


def cell_is_running() -> bool:
    """Whether a cell is running this code. One that ``%%capture`` runs could not await."""
    running = InteractiveShell.run_code.__code__
    return any(frame.f_code is running for frame, _ in traceback.walk_stack(None))
