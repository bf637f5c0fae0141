"""What the model is told of the notebook with each prompt."""

from collections.abc import Callable
from dataclasses import dataclass, field

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Image
from truffle_magic.core.secrets import Secrets
from truffle_magic.jupyter.notebook.context.attachments import attach
from truffle_magic.jupyter.notebook.context.cells import cells_after, cells_section
from truffle_magic.jupyter.notebook.context.failure import failure_section, last_failure
from truffle_magic.jupyter.notebook.context.variables import (
    Known,
    user_variables,
    variables_section,
)
from truffle_magic.jupyter.notebook.sendable import size

_OPENING, _CLOSING = "<notebook_changes>", "</notebook_changes>"
_MAX_BYTES = 7_900
_CELLS_BYTES = 2_600
_FAILURE_BYTES = 1_800


@dataclass(frozen=True)
class Briefing:
    parts: tuple[str | Image, ...] = ()
    """Sent before the prompt, in the same message."""
    notices: tuple[str, ...] = ()
    """Lines for the cell."""
    mark_sent: Callable[[], object] = lambda: None


@dataclass(frozen=True)
class _Sent:
    last_cell: int = 0
    variables: Known = field(default_factory=Known)


class Context:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._sent = _Sent()

    async def briefing(
        self, prompt: str, level: str, limits: Limits, signal: AbortSignal
    ) -> Briefing:
        before, secrets = self._sent, Secrets.from_environment()
        changes, after = self._changes(prompt, level, secrets)
        parts, notices = await attach(prompt, user_variables(self._shell), secrets, limits, signal)

        def mark_sent() -> None:
            if self._sent is before:  # Unless it was forgotten in the course of the turn.
                self._sent = after

        return Briefing(tuple(filter(None, [changes, *parts])), tuple(notices), mark_sent)

    def preview(self, level: str) -> str:
        """What a prompt that names no variable would be sent with."""
        return self._changes("", level, Secrets.from_environment())[0]

    def forget(self) -> None:
        """The model no longer has what it was told, so the next briefing starts afresh."""
        self._sent = _Sent()

    def _changes(self, prompt: str, level: str, secrets: Secrets) -> tuple[str, _Sent]:
        if level == "none":
            return "", self._sent
        shell, last_cell = self._shell, self._sent.last_cell
        if last_cell > shell.execution_count:  # The count has started again.
            last_cell = 0
        cells = cells_after(shell, last_cell)
        sources = cells_section(cells, secrets, _CELLS_BYTES)
        lines = ["Cells that the user ran:", *sources] if sources else []
        if failed := last_failure(cells):
            later = sum(cell.number > failed.number for cell in cells)
            lines.append(failure_section(failed, later, secrets, _FAILURE_BYTES))
        variables, known = variables_section(
            user_variables(shell),
            self._sent.variables,
            level,
            [prompt, *reversed(lines[1:])],
            secrets,
            _MAX_BYTES - size("\n".join([_OPENING, *lines, _CLOSING])),
        )
        text = "\n".join([_OPENING, *variables, *lines, _CLOSING]) if variables or lines else ""
        return text, _Sent(cells[-1].number if cells else last_cell, known)
