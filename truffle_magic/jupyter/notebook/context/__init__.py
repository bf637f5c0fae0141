"""What the model is told of the notebook with each prompt.

It goes in the prompt's own message and tells only what is new, so no earlier part of a request
ever changes, and the providers' caches hold.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.run import Run
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.text import one_line
from truffle_magic.jupyter.notebook.context.attachments import attach
from truffle_magic.jupyter.notebook.context.cells import RanCell, cells_after
from truffle_magic.jupyter.notebook.context.failure import failure_section, last_failure
from truffle_magic.jupyter.notebook.context.jobs import jobs_section
from truffle_magic.jupyter.notebook.context.outline import Seen, cell_above, outline
from truffle_magic.jupyter.notebook.context.variables import (
    Known,
    user_variables,
    variables_section,
)
from truffle_magic.jupyter.notebook.picture import Picture
from truffle_magic.jupyter.notebook.picture.cells import Notebook
from truffle_magic.jupyter.notebook.sendable import sendable, size
from truffle_magic.secrets.masking import Secrets

_OPENING, _CLOSING = "<notebook_changes>", "</notebook_changes>"
_MAX_BYTES = 7_900
_HEADING_BYTES = 500
_SOURCE_BYTES = 2_800
_OUTPUT_BYTES = 2_400
_FAILURE_BYTES = 1_800
_LEAST_FOR_VARIABLES = 2_400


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
    heading: tuple[str, ...] = ()
    cells: Seen = field(default_factory=Seen)
    jobs: Mapping[str, str] = field(default_factory=dict)


class Context:
    def __init__(self, shell: InteractiveShell, picture: Picture) -> None:
        self._shell, self._picture = shell, picture
        self._sent = _Sent()

    async def briefing(
        self, prompt: str, notebook: Notebook, level: str, run: Run, seen: SeenFiles
    ) -> Briefing:
        limits, variables = run.limits, user_variables(self._shell)
        before, secrets = self._sent, Secrets.from_environment()
        changes, after, shown = await self._changes(prompt, notebook, level, secrets, limits)
        parts, notices = await attach(prompt, variables, secrets, limits, run.signal, seen)
        self._picture.note_prompt(notebook)
        for cell_id, source in shown.items():
            self._picture.note_shown(cell_id, source)

        def mark_sent() -> None:
            if self._sent is before:  # Unless it was forgotten in the course of the turn.
                self._sent = after

        return Briefing((*changes, *parts), tuple(notices), mark_sent)

    async def preview(self, notebook: Notebook, level: str, limits: Limits) -> list[str | Image]:
        """What a prompt that names nothing would be sent with."""
        return (await self._changes("", notebook, level, Secrets.from_environment(), limits))[0]

    def forget(self) -> None:
        """The model no longer has what it was told, so the next briefing starts afresh."""
        self._sent = _Sent()
        self._picture.positions.forget_files()

    async def _changes(
        self, prompt: str, notebook: Notebook, level: str, secrets: Secrets, limits: Limits
    ) -> tuple[list[str | Image], _Sent, dict[str, str]]:
        """The parts to send, what the model then knows, and the sources that it has seen whole."""
        shell, sent = self._shell, self._sent
        if level == "none":
            return [], sent, {}
        # The count starts again after a reset.
        last_cell = 0 if sent.last_cell > shell.execution_count else sent.last_cell
        ran = cells_after(shell, self._picture.watch, last_cell)
        failed = last_failure(ran)
        heading = _heading(notebook, secrets)
        opening = [line for line in heading if line not in sent.heading]
        jobs, states = await off_loop(lambda: jobs_section(sent.jobs, secrets))
        ending = [*_failure(failed, ran, secrets), *jobs]
        room = _MAX_BYTES - size("\n".join([_OPENING, *opening, *ending, _CLOSING]))
        spare = room - _LEAST_FOR_VARIABLES
        output_bytes = min(_OUTPUT_BYTES, spare // 2) if level == "full" else 0
        source_bytes = min(_SOURCE_BYTES, spare - output_bytes)
        cells = await off_loop(
            lambda: outline(
                notebook,
                ran,
                sent.cells,
                prompt,
                secrets,
                limits,
                source_bytes=source_bytes,
                output_bytes=output_bytes,
            )
        )
        variables, known = variables_section(
            user_variables(shell),
            sent.variables,
            level,
            "\n".join([prompt, failed.source if failed else ""]),
            cells.lines[::-1],
            secrets,
            room - size("\n".join(cells.lines)),
        )
        # Of the same length, and a cell's text cannot pass for the end of this part.
        body = "\n".join([*opening, *variables, *cells.lines, *ending])
        body = body.replace(_CLOSING, _CLOSING.replace("_", " "))
        parts: list[str | Image] = (
            [f"{_OPENING}\n{body}\n{_CLOSING}", *cells.images] if body else []
        )
        after = _Sent(ran[-1].number if ran else last_cell, known, heading, cells.seen, states)
        return parts, after, {cell.id: cell.source for cell in cells.shown}


def _heading(notebook: Notebook, secrets: Secrets) -> tuple[str, ...]:
    above = cell_above(notebook)
    if not (notebook.path or above):
        return ()
    name = f"This notebook is {one_line(_near(notebook.path), 200)}." if notebook.path else ""
    place = f"The cell above this request is {notebook.label(above)}." if above else ""
    lines = f"{name} {notebook.doubt or 'This is its open page.'}".strip(), place
    return tuple(sendable(line, secrets, _HEADING_BYTES) for line in lines if line)


def _near(path: str) -> str:
    """Its name alone, if it is in the working folder."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:
        return path


def _failure(failed: RanCell | None, ran: list[RanCell], secrets: Secrets) -> list[str]:
    if failed is None:
        return []
    later = sum(cell.number > failed.number for cell in ran)
    return [failure_section(failed, later, secrets, _FAILURE_BYTES)]
