"""What a cell shows of one job."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Status
from truffle_magic.core.limits import KB
from truffle_magic.core.result import Result
from truffle_magic.core.text import INTERRUPTED, TRUNCATED, duration
from truffle_magic.display.transcript import Note, Output, Transcript
from truffle_magic.jobs.job import Job, job_names
from truffle_magic.jobs.python.displays import Displays
from truffle_magic.jupyter.views.cell_run import CellRun, Question, cut_off
from truffle_magic.process.prompts import Prompt

_LIVE_TAIL = 500, 16 * KB


class ShellRun(CellRun):
    """A job, as one cell follows it. In the background, a note names the job."""

    def __init__(self, shell: InteractiveShell, job: Job, *, background: bool, note: str = ""):
        super().__init__(shell, job.scope)
        self._job, self._output, self._background = job, Output(), background
        self._shown: object = None
        self._displays: Displays | None = None
        self._saw_its_end = False
        self._asked = -1, Prompt(), 0
        """The lines sent before the latest question, its prompt and its number."""
        self.output_chars = 2 * job.spec.limits.max_result_bytes
        if note:
            self.transcript.blocks.append(Note(note))
        self.transcript.blocks.append(self._output)
        self._announce()

    def elapsed(self) -> float:
        return self._job.elapsed

    def details(self) -> str:
        log = f"log: {path}" if (path := self._job.log_path) else ""
        return " · ".join(filter(None, [self._job.usage, log]))

    def hint(self) -> str:
        stop = f"%truffle stop {self._job.name} ends this job"
        if self._job.spec.keep:
            return f"{stop}. It outlives a kernel restart." if self._background else _OUTLIVES
        return f"{stop}, and so does a kernel restart." if self._background else ""

    def summary(self) -> str:
        job = self._job
        return f"Job {job.name} has ended after {duration(job.elapsed)}: {job.state}. {job.title}"

    def epitaph(self) -> str:
        job = self._job
        if job.spec.keep and job.command:
            return f"Job {job.name} has outlived its kernel. Run the cell again to attach to it."
        return super().epitaph() if job.command else "This was still queued when its kernel ended."

    def unfinished(self) -> Transcript:
        return self.transcript.cut_short(*unfinished_notes([self._job]))

    def metadata(self) -> dict[str, Any]:
        return {"job": self._job.name}

    def question(self) -> Question | None:
        job = self._job
        if not (job.spec.stdin and job.command) or job.exit or job.scope.signal.aborted:
            return None
        now_sent, prompt = job.lines_sent, job.command.prompt()
        sent, before, number = self._asked
        if now_sent != sent or not prompt.continues(before):
            number += 1
        self._asked = now_sent, prompt, number
        return Question(number, job.mask(prompt.text), prompt.secret, prompt.waiting)

    def answer(self, text: str) -> None:
        try:
            self._job.send(text)
        except TruffleError as error:
            self._asked = -1, *self._asked[1:]  # So that it is asked again.
            if not self._job.exit:
                self.transcript.blocks.append(Note(str(error), failed=True))

    def refresh(self) -> None:
        super().refresh()
        job, command = self._job, self._job.command
        if command and job.files and not self._displays:
            self._displays = Displays(job.files, job.secrets)
        now = (
            job.exit,
            self._displays and self._displays.look(),
            command and (command.size, command.status, command.notes, str(command.waiting)),
        )
        if now != self._shown:
            self._shown = now
            result = _snapshot(job)
            if self._displays:
                result = replace(result, shown=self._displays.among(result.text))
            self._output.progress = result
            self._announce()

    def conclude(self) -> None:
        self._shown = None
        super().conclude()
        job, self._output.outcome = self._job, "success"
        if job.exit is None:
            self.transcript.blocks.append(Note(self.epitaph()))
            return
        self._saw_its_end = True
        self.transcript.blocks += map(Note, job.remarks)
        if job.command and job.command.wanted_input and not job.files:
            self.transcript.blocks.append(Note(_WANTED_INPUT))
        if self._background:
            ending = f"Job {job.name} has ended: {job.state}. {job.problem or job.failure}".strip()
            self.transcript.blocks.append(Note(ending, failed=job.failed))

    def note_seen(self) -> None:
        if self._saw_its_end:
            self._job.mark_seen()

    def _announce(self) -> None:
        job = self._job
        state = (job.mask(job.command.status) or "running") if job.command else "queued"
        if self._background or job.spec.keep:
            text = f"Job {job.name} is {state}"
        else:
            text = state[0].upper() + state[1:]
        self.transcript.apply(Status(text))


_OUTLIVES = "Stop and the interrupt end this job. It outlives a kernel restart."
_WANTED_INPUT = "The command asked for input, and got none. To answer it, pass --stdin."


def unfinished_notes(jobs: Sequence[Job]) -> list[Note]:
    kept = [job for job in jobs if job.spec.keep and job.command]
    others = [job for job in jobs if job not in kept]
    notes = [Note(cut_off(job_names(others)))] if others else []
    if kept:
        text = f"When this was saved, {job_names(kept)} had not ended."
        notes.append(Note(f"{text} A kept job outlives the notebook."))
    return notes


def _snapshot(job: Job) -> Result:
    command, ending, limits = job.command, job.exit, job.spec.limits
    if command is None:
        return Result(INTERRUPTED if ending and ending.stopped else "")
    size = (limits.max_result_lines, limits.max_result_bytes) if ending else _LIVE_TAIL
    tail = command.tail(*size)
    lines = [job.mask(tail.text).removesuffix("\n"), *(f"[{note}]" for note in command.notes)]
    if ending and ending.stopped:
        lines.append(INTERRUPTED)
    elif ending and ending.lost:
        lines.append(ending.footer)
    elif ending and (ending.timed_out or ending.status) and not (ending.problem or job.failure):
        lines.append("[timed out]" if ending.timed_out else f"[{ending}]")
    if ending and tail.truncated:
        lines.insert(0, f"{TRUNCATED} {_where_the_rest_is(job)}")
    return Result("\n".join(filter(None, lines)), status=str(command.waiting or ""))


def _where_the_rest_is(job: Job) -> str:
    """The notebook is read long after a private log has gone."""
    if (job.spec.log or job.spec.keep) and job.log_path:
        return f"The log is {job.log_path}"
    return "To keep all of it, pass --log FILE. For now, %truffle jobs names a log."
