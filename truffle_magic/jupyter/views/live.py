"""Keeps a cell's output current from a thread, since the event loop may be blocked."""

import random
import threading
import time

from truffle_magic.core.limits import KB
from truffle_magic.core.result import MimeBundle, metadata_of
from truffle_magic.display.blocks import Size, render
from truffle_magic.display.final import as_bundle
from truffle_magic.display.frames import (
    STEPS_LEFT_OUT,
    Frames,
    activity,
    asking_line,
    status_line,
    style_sheet,
)
from truffle_magic.display.rendered import Rendered
from truffle_magic.display.transcript import Note
from truffle_magic.jupyter.views import ticker
from truffle_magic.jupyter.views.button import Button
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.publisher import Publisher
from truffle_magic.jupyter.views.questions import Questions

_SLOW_PAUSE = 1.0
_SLOW_AFTER = 600
_LONGEST_PAUSE = 2.5  # After 4 s of silence, the page says that the kernel may be blocked.
_JOBS_A_SECOND = 12
_BYTES_A_SECOND = 200 * KB
_MAX_SLOTS = 40  # JupyterLab hides whatever follows a cell's 50th output.
_UNFINISHED = render(Note("When this was saved, the cell had not ended."), Size(KB, KB))
# It offers one 10 s after an interrupt, which is too soon to cut a checkpoint short.
_DO_NOT_RESTART = (
    "If VS Code offers to restart the kernel, cancel that: it would lose your variables. "
    "To kill now, interrupt again."
)
_dice = random.Random()  # Of our own, so as not to move the user's seeded one.


class LiveOutput:
    """A button, a status line and the transcript. `busy` is false for a job in the background."""

    def __init__(self, publisher: Publisher, run: CellRun, *, busy: bool) -> None:
        self._publisher, self._run, self._busy = publisher, run, busy
        publisher.cache(run, busy=busy)
        # With no user, the runner would save the widget's state into the notebook.
        has_a_user = publisher.has_a_user
        self._button = Button(publisher, self._press, busy=busy) if has_a_user else None
        self.questions = Questions(publisher, run, busy=busy)
        self._frames = Frames(run.transcript)
        self._sending = threading.Lock()
        self._closed = False
        self._due = self._body_due = time.monotonic() + ticker.TICK / 2
        self._status_slot = publisher.open_slot("status")
        style_slot = publisher.open_slot("body")
        self._body_slots = [publisher.open_slot("body")]
        self._spare_slots: list[str] = []
        self._body = self._status = Rendered()
        publisher.update(style_slot, {"text/html": style_sheet(), "text/plain": ""})
        self._send_status()
        ticker.add(self._tick)

    def close(self) -> None:
        ticker.remove(self._tick)
        with self._sending:
            self._closed = True
        if self._button:
            self._button.close()

    def catch_up(self) -> None:
        """Show the run as it is now, without waiting for a tick."""
        with self._sending:
            self._run.refresh()
            while self._send_body() and self._body == Rendered():
                pass
            self.questions.update()
            self._send_status()

    def overwrite(self, final: MimeBundle, metadata: MimeBundle) -> None:
        """For a cell that has already ended, and so can no longer be cleared."""
        self._publisher.overwrite(self._body_slots[-1], final, metadata)

    def _press(self) -> None:
        self._run.scope.press()  # A run that rests has a new scope each time.

    def _tick(self, views: int) -> None:
        now, run = time.monotonic(), self._run
        is_urgent = run.scope.signal.aborted or self.questions.request_is_open
        with self._sending:
            if self._closed or self._publisher.is_superseded or not (is_urgent or now >= self._due):
                return
            self._publisher.follow_its_cell()
            run.refresh()
            share = 1 if self._busy else views
            if now >= self._body_due or run.question():
                self._body_due = now + share * self._send_body() / _BYTES_A_SECOND
            self.questions.update()
            self._send_status()
        pause = (share - 1) / _JOBS_A_SECOND
        if run.elapsed() > _SLOW_AFTER:
            pause = max(pause, _SLOW_PAUSE)
        # Jobs that began together would otherwise all be drawn in one frame of the page.
        self._due = now + min(pause, _LONGEST_PAUSE) * _dice.uniform(0.8, 1)

    def _send_status(self) -> None:
        if (status := self._status_line()) != self._status:
            self._status = status
            self._publisher.update(self._status_slot, as_bundle(status))

    def _send_body(self) -> int:
        if self._frames.transcript is not self._run.transcript:
            self._start_afresh()
        frame = self._frames.next()
        if not frame.final and frame.body == self._body:
            return 0
        body = frame.body
        if isinstance(body, Rendered):
            self._body, body = body, as_bundle(body)
        self._publisher.update(self._body_slots[-1], body, metadata_of(body))
        if frame.final:
            self._move_on()
        return sum(len(str(data)) for kind, data in body.items() if kind != "text/plain")

    def _start_afresh(self) -> None:
        for slot in self._body_slots:
            self._publisher.update(slot, {"text/plain": ""})
        self._spare_slots[:0] = self._body_slots[1:]
        del self._body_slots[1:]
        self._frames, self._body = Frames(self._run.transcript), Rendered()

    def _new_slot(self) -> str:
        spare = self._spare_slots
        self._body_slots.append(spare.pop(0) if spare else self._publisher.open_slot("body"))
        return self._body_slots[-1]

    def _move_on(self) -> None:
        self._body = Rendered()
        if len(self._body_slots) == _MAX_SLOTS:
            self._publisher.update(self._new_slot(), as_bundle(STEPS_LEFT_OUT))
        elif len(self._body_slots) > _MAX_SLOTS:
            return
        self._new_slot()

    def _status_line(self) -> Rendered:
        run, transcript = self._run, self._run.transcript
        if not self._publisher.has_a_user:  # A runner that times out saves this line.
            return _UNFINISHED
        resting = run.resting()
        if self._button and not run.scope.signal.aborted:
            self._button.relabel("" if resting else "Stop")
        if resting:
            return render(Note(resting), Size(KB, KB))
        doing = "; ".join(filter(None, (block.result.status for block in transcript.running())))
        hint = run.hint()
        if run.scope.signal.aborted:
            waits = run.scope.waiting
            doing = ". ".join(["Stopping", *map(str, waits)])
            if self._button and any(wait.deadline for wait in waits):
                self._button.relabel("Kill now")
            if self._busy and self._publisher.other_front_end == "VS Code" and waits:
                hint = _DO_NOT_RESTART
        elif self.questions.request_is_open and not self._publisher.other_front_end:
            return asking_line()
        elif (question := run.question()) and question.waiting:
            doing = "Waiting for your answer"
        return status_line(doing or activity(transcript), run.elapsed(), run.details(), hint)
