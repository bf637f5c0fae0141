"""Shows a run in the current cell: Stop and live output at first, and then its final output."""

import io
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.events import Notice
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.result import Display, metadata_of
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.live import LiveOutput
from truffle_magic.jupyter.views.publisher import Publisher

_BLINK_SECONDS = 0.06  # Enough for a keeper to start, and run a quick command.
_WHOLE_CELL = re.compile(r"\s*(?:%%.*\n\s*)*?%%(?:agent|shell|job)\b")
_STILL_PENDING = "If JupyterLab says that input is pending, press its interrupt button once."


class CellView:
    def __init__(self, shell: InteractiveShell) -> None:
        self.publisher = Publisher(shell)
        self.question_numbers = itertools.count()
        """One view may show the questions of several runs."""
        self._shell = shell
        self._live: LiveOutput | None = None
        self._captured = isinstance(sys.stdout, io.StringIO)  # As under %%capture.

    @contextmanager
    def showing(self, run: CellRun, over: Milestone | None = None) -> Iterator[None]:
        """Whatever ends the block, the live view gives way to the final output.

        A run that is `over` within a blink gets no live view, which would only flicker.
        """
        sys.stdout.flush()  # So that earlier prints stay above it.
        try:
            with run.capture.installed():
                if self._can_be_live and over and over.join(_BLINK_SECONDS):
                    self.publisher.cache(run, busy=True)
                elif self._can_be_live:
                    self._live = LiveOutput(self.publisher, run, busy=True)
                yield
        finally:
            if self._live:
                self._live.close()
                is_pending = self._live.questions.request_is_open and not run.scope.pressed
                if is_pending and not self.publisher.other_front_end:
                    run.transcript.apply(Notice(_STILL_PENDING))
            run.conclude()
            self.publisher.once_seen(run.note_seen)
            self.show_final(run)

    def show_until(self, run: CellRun, ended: Milestone) -> None:
        """For a run that outlasts its cell."""
        if not self._can_be_live:
            run.refresh()
            self.show_final(run)
            return
        live = LiveOutput(self.publisher, run, busy=False)

        def finish() -> None:
            live.close()
            run.conclude()
            (output,) = run.final_outputs(most=1)
            self.publisher.once_seen(run.note_seen)
            live.overwrite(output, run_metadata(run))

        ended.then(finish)

    def show_ended(self, run: CellRun) -> None:
        """For a run that was over before it could be shown live."""
        if self._can_be_live:
            self.publisher.cache(run, busy=False)
        self.publisher.once_seen(run.note_seen)
        self.show_final(run)
        if cached := self.publisher.cached:
            cached.end()

    def show_final(self, run: CellRun) -> None:
        outputs = run.final_outputs()
        if self._live and self._has_the_cell_to_itself:
            self.publisher.clear(wait=bool(outputs))
        elif self._live:
            self.publisher.empty_slots()
        for n, output in enumerate(outputs):
            if self._captured and isinstance(output, Display):
                self._shell.display_pub.publish(dict(output), dict(output.metadata))
            elif self._captured:
                print(output["text/plain"])
            else:
                self.publisher.display(
                    output, metadata_of(output) | ({} if n else run_metadata(run))
                )

    @property
    def can_ask(self) -> bool:
        return self._live is not None and self._live.questions.can_ask

    def catch_up(self) -> bool:
        """Show the run as it is now. False where there is no live view, as in a terminal."""
        if self._live:
            self._live.catch_up()
        return bool(self._live)

    @property
    def _has_the_cell_to_itself(self) -> bool:
        """Not under %run or run_cell_magic, where clearing the cell would erase other output."""
        return bool(_WHOLE_CELL.match(self.publisher.request["content"]["code"]))

    @property
    def _can_be_live(self) -> bool:
        return bool(self.publisher.kernel) and not self._captured


def run_metadata(run: CellRun) -> dict[str, object]:
    return {"truffle": {"seconds": round(run.elapsed(), 3), **run.metadata()}}
