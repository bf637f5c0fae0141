"""Shows a run in the current cell: Stop and live output at first, and then its final output."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipykernel import hears_clicks
from truffle_magic.core.milestone import Milestone
from truffle_magic.display.final import final_output
from truffle_magic.jupyter.view.button import InterruptButton, WidgetButton
from truffle_magic.jupyter.view.cell_run import CellRun
from truffle_magic.jupyter.view.live import LiveOutput
from truffle_magic.jupyter.view.publisher import Publisher


class CellView:
    def __init__(self, shell: InteractiveShell) -> None:
        self.publisher = Publisher(shell)
        self._live: LiveOutput | None = None
        self._captured = isinstance(sys.stdout, io.StringIO)  # As under %%capture.

    @contextmanager
    def showing(self, run: CellRun) -> Iterator[None]:
        """Whatever ends the block, the live view gives way to the final output."""
        if self._can_be_live:
            self._live = LiveOutput(self.publisher, run, self._button(run, background=False))
        try:
            with run.capture.installed():
                yield
        finally:
            seconds = {"seconds": self._live.close()} if self._live else {}
            run.conclude()
            self.show_final(run, **seconds)

    def show_until(self, run: CellRun, ended: Milestone) -> None:
        """For a run that outlasts its cell."""
        if not self._can_be_live:
            run.refresh()
            self.show_final(run)
            return
        live = LiveOutput(self.publisher, run, self._button(run, background=True))

        def finish() -> None:
            seconds = live.close()
            run.conclude()
            (output,) = final_output(run.transcript, run.output_chars)
            live.overwrite(output, {"truffle": {**run.metadata(), "seconds": seconds}})

        ended.then(finish)

    def show_final(self, run: CellRun, **more_metadata: object) -> None:
        outputs = final_output(run.transcript, run.output_chars)
        if self._live:
            self.publisher.clear(wait=bool(outputs))
        metadata = {"truffle": run.metadata() | more_metadata}
        for n, output in enumerate(outputs):
            if self._captured:
                print(output["text/plain"])
            else:
                self.publisher.display(output, {} if n else metadata)

    def catch_up(self) -> bool:
        """Show the run as it is now. False where there is no live view, as in a terminal."""
        if self._live:
            self._live.catch_up()
        return bool(self._live)

    @property
    def _can_be_live(self) -> bool:
        return bool(self.publisher.kernel) and not self._captured

    def _button(self, run: CellRun, *, background: bool) -> WidgetButton | InterruptButton | None:
        # With no user, the runner would save the widget's state into the notebook.
        if not self.publisher.has_a_user:
            return None
        if hears_clicks(self.publisher.kernel):
            return WidgetButton(self.publisher, run.scope.press)
        return None if background else InterruptButton(self.publisher)
