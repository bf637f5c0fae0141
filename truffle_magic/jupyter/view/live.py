"""Keeps a cell's output current from a thread, since the event loop may be blocked."""

import threading
import time

from truffle_magic.core.limits import KB
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.result import MimeBundle
from truffle_magic.display.blocks import Rendered
from truffle_magic.display.final import as_bundle, style
from truffle_magic.display.frames import STEPS_LEFT_OUT, Frames, activity, asking_line, status_line
from truffle_magic.jupyter.view.button import InterruptButton, WidgetButton
from truffle_magic.jupyter.view.cell_run import CellRun
from truffle_magic.jupyter.view.publisher import Publisher

_TICK = 0.125
_SLOW_TICK = 1.0
_SLOW_AFTER = 600
_BYTES_A_SECOND = 200 * KB
_MAX_SLOTS = 40  # JupyterLab hides whatever follows a cell's 50th output.


class LiveOutput:
    """A button, a status line and the transcript. Each tick sends at most one update."""

    def __init__(
        self, publisher: Publisher, run: CellRun, button: WidgetButton | InterruptButton | None
    ) -> None:
        self._publisher, self._run, self._button = publisher, run, button
        self._frames = Frames(run.transcript)
        self._started = time.monotonic()
        self._closed = Milestone()
        self._sending = threading.Lock()
        self._status_slot = publisher.open_slot()
        self._style_slot = publisher.open_slot()
        self._body_slots = [publisher.open_slot()]
        self._body = Rendered()
        self._status = self._status_line()
        self._status_was_last = True
        publisher.update(self._style_slot, {"text/html": style("final", "live"), "text/plain": ""})
        publisher.update(self._status_slot, as_bundle(self._status))
        self._thread = threading.Thread(target=self._keep_current, name="truffle-live", daemon=True)
        self._thread.start()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def close(self) -> float:
        """Returns how many seconds it was shown for."""
        self._closed.reach()
        self._thread.join()
        if self._button:
            self._button.close()
        return round(self.elapsed, 3)

    def catch_up(self) -> None:
        """Show the transcript as it is now, without waiting for a tick."""
        with self._sending:
            self._run.refresh()
            while self._send_body() and self._body == Rendered():
                pass
            self._send_status(self._status_line())

    def overwrite(self, final: MimeBundle, metadata: MimeBundle) -> None:
        """For a cell that has already ended, and so can no longer be cleared."""
        slots = [self._status_slot, self._style_slot, *self._body_slots[:-1]]
        self._publisher.update(self._body_slots[-1], final, metadata)
        for slot in [self._button.slot, *slots] if self._button else slots:
            self._publisher.update(slot, {"text/plain": ""})

    def _keep_current(self) -> None:
        pause = _TICK
        while not self._closed.join(pause):
            with self._sending:
                self._run.refresh()
                sent = self._send_one_update()
            pause = max(_SLOW_TICK if self.elapsed > _SLOW_AFTER else _TICK, sent / _BYTES_A_SECOND)

    def _send_one_update(self) -> int:
        status = self._status_line()
        status_changed = status != self._status
        if (not status_changed or self._status_was_last) and (sent := self._send_body()):
            return sent
        if status_changed:
            self._send_status(status)
        return 0

    def _send_status(self, status: Rendered) -> None:
        self._publisher.update(self._status_slot, as_bundle(status))
        self._status, self._status_was_last = status, True

    def _send_body(self) -> int:
        frame = self._frames.next()
        if not frame.final and frame.body == self._body:
            return 0
        self._publisher.update(self._body_slots[-1], as_bundle(frame.body))
        self._body, self._status_was_last = frame.body, False
        if frame.final:
            self._move_on()
        return len(frame.body.html)

    def _move_on(self) -> None:
        self._body = Rendered()
        if len(self._body_slots) == _MAX_SLOTS:
            self._body_slots.append(slot := self._publisher.open_slot())
            self._publisher.update(slot, as_bundle(STEPS_LEFT_OUT))
        elif len(self._body_slots) > _MAX_SLOTS:
            return
        self._body_slots.append(self._publisher.open_slot())

    def _status_line(self) -> Rendered:
        transcript, scope = self._run.transcript, self._run.scope
        running = [block.result for block in transcript.running()]
        doing = "; ".join(filter(None, (result.status for result in running)))
        if scope.signal.aborted:
            waits = scope.waiting
            doing = ". ".join(["Stopping", *map(str, waits)])
            if self._button and any(wait.deadline for wait in waits):
                self._button.relabel("Kill now")
        elif any(result.asking for result in running):
            return asking_line()
        return status_line(doing or activity(transcript), self._run.elapsed(), self._run.details())
