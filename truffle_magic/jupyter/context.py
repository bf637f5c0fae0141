"""What the model is told of the notebook with each prompt.

It goes in the prompt's own message and tells only what is new, so no earlier part of a request
ever changes, and the providers' caches hold.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.attachments import attach
from truffle_magic.agent.run import Run
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.text import clean, one_line, plural
from truffle_magic.jobs import Job, all_jobs
from truffle_magic.jupyter.live_notebook import LiveNotebook
from truffle_magic.notebook.cells import Cell, Notebook
from truffle_magic.notebook.context.failure import failure_section, last_failure
from truffle_magic.notebook.context.outline import Seen, cell_above, outline
from truffle_magic.notebook.context.variables import Known, variables_section
from truffle_magic.notebook.excerpt import excerpt, size
from truffle_magic.notebook.seen import SeenCells
from truffle_magic.secrets.masking import Secrets

_OPENING, _CLOSING = "<notebook_changes>", "</notebook_changes>"
_MAX_BYTES = 7_900
_HEADING_BYTES = 500
_SOURCE_BYTES = 2_800
_OUTPUT_BYTES = 2_400
_FAILURE_BYTES = 1_800
_LEAST_FOR_VARIABLES = 2_400
_MAX_JOBS = 5
_JOB_BYTES = 140
_OUTPUT_TAIL = 20, 1_000


@dataclass(frozen=True)
class Briefing:
    parts: Sequence[str | Image]
    """Sent before the prompt, in the same message."""
    notices: Sequence[str]
    """Lines for the cell."""
    mark_sent: Callable[[], object]


@dataclass(frozen=True)
class _Sent:
    last_cell: int = 0
    variables: Known = field(default_factory=Known)
    heading: tuple[str, ...] = ()
    cells: Seen = field(default_factory=Seen)
    jobs: Mapping[str, str] = field(default_factory=dict)


class Context:
    def __init__(self, shell: InteractiveShell, live: LiveNotebook, seen_cells: SeenCells) -> None:
        self._shell, self._live, self._seen_cells = shell, live, seen_cells
        self._sent = _Sent()

    async def briefing(
        self, prompt: str, notebook: Notebook, level: str, run: Run, seen: SeenFiles
    ) -> Briefing:
        limits, variables = run.limits, _user_variables(self._shell)
        before, secrets = self._sent, Secrets.from_environment()
        changes, after, shown = await self._changes(prompt, notebook, level, secrets, limits)
        parts, notices = await attach(prompt, variables, secrets, limits, run.signal, seen)
        run.attachments = [clean(run.secrets.mask(p)) for p in parts if isinstance(p, str)]
        self._seen_cells.note_prompt(notebook)
        for cell_id, source in shown.items():
            self._seen_cells.note_shown(cell_id, source)

        def mark_sent() -> None:
            if self._sent is before:  # Unless it was forgotten in the course of the turn.
                self._sent = after

        return Briefing((*changes, *parts), notices, mark_sent)

    async def preview(self, notebook: Notebook, level: str, limits: Limits) -> list[str | Image]:
        """What a prompt that names nothing would be sent with."""
        return (await self._changes("", notebook, level, Secrets.from_environment(), limits))[0]

    def forget(self) -> None:
        """The model no longer has what it was told, so the next briefing starts afresh."""
        self._sent = _Sent()
        self._seen_cells.forget_files()

    async def _changes(
        self, prompt: str, notebook: Notebook, level: str, secrets: Secrets, limits: Limits
    ) -> tuple[list[str | Image], _Sent, dict[str, str]]:
        """The parts to send, what the model then knows, and the sources that it has seen whole."""
        shell, sent = self._shell, self._sent
        if level == "none":
            return [], sent, {}
        # The count starts again after a reset.
        last_cell = 0 if sent.last_cell > shell.execution_count else sent.last_cell
        ran = self._live.history_after(last_cell)
        failed = last_failure(ran)
        heading = _heading(notebook, secrets)
        opening = [line for line in heading if line not in sent.heading]
        jobs, states = await off_loop(lambda: _jobs_section(sent.jobs, secrets))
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
            _user_variables(shell),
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
        after = _Sent(
            max((cell.count or 0 for cell in ran), default=last_cell),
            known,
            heading,
            cells.seen,
            states,
        )
        return parts, after, {cell.id: cell.source for cell in cells.shown}


def _heading(notebook: Notebook, secrets: Secrets) -> tuple[str, ...]:
    above = cell_above(notebook)
    if not (notebook.path or above):
        return ()
    name = f"This notebook is {one_line(_near(notebook.path), 200)}." if notebook.path else ""
    place = f"The cell above this request is {notebook.label(above)}." if above else ""
    lines = f"{name} {notebook.doubt or 'This is its open page.'}".strip(), place
    return tuple(excerpt(line, secrets, _HEADING_BYTES) for line in lines if line)


def _near(path: str) -> str:
    """Its name alone, if it is in the working folder."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:
        return path


def _user_variables(shell: InteractiveShell) -> dict[str, object]:
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if type(name) is str and not (name in hidden and hidden[name] is value)
    }


def _failure(failed: Cell | None, ran: list[Cell], secrets: Secrets) -> list[str]:
    if failed is None:
        return []
    later = len(ran) - 1 - ran.index(failed)
    return [failure_section(failed, later, _command_output(failed), secrets, _FAILURE_BYTES)]


def _command_output(cell: Cell) -> str:
    """The end of what a failed ``%%shell`` or ``%%job`` cell printed."""
    magic, _, script = cell.source.lstrip().partition("\n")
    if magic.startswith(("%%shell", "%%job")):
        for job in reversed(all_jobs(math.inf)):
            if job.failed and job.spec.script.split() == script.split():
                return job.tail(*_OUTPUT_TAIL).rstrip()
    return ""


def _is_of_note(job: Job) -> bool:
    """A resumed conversation may last have heard that a kept job was running."""
    return job.failed or not job.ended.reached or bool(job.spec.keep and job.unreported)


def _jobs_section(known: Mapping[str, str], secrets: Secrets) -> tuple[list[str], dict[str, str]]:
    """The lines, and the state of each job that is of note."""
    jobs = [job for job in all_jobs() if job.name in known or _is_of_note(job)]
    states = {job.name: f"failed, {job.state}" if job.failed else job.state for job in jobs}
    due = [job for job in jobs if known.get(job.name) != states[job.name]]
    chosen = sorted(due, key=lambda job: job.failed)[-_MAX_JOBS:]
    lines = [
        excerpt(one_line(f"job {job.name} ({states[job.name]}): {job.title}"), secrets, _JOB_BYTES)
        for job in due
        if job in chosen
    ]
    if len(due) > len(chosen):
        lines.append(f"({plural(len(due) - len(chosen), 'more job')} left out.)")
    return ["Jobs:", *lines] if lines else [], states
