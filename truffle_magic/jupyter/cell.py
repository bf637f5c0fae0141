"""The frame around a running cell: Scope and live output at the start, the record at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.internals import has_a_user, has_shell_thread
from truffle_magic.core.limits import KB
from truffle_magic.core.secrets import Secrets
from truffle_magic.display.record import record_of
from truffle_magic.display.transcript import Output, Transcript
from truffle_magic.jupyter.view.button import InterruptButton, WidgetButton
from truffle_magic.jupyter.view.capture import Capture
from truffle_magic.jupyter.view.live import LiveOutput
from truffle_magic.jupyter.view.publisher import Publisher
from truffle_magic.stop.interrupts import Interrupts


class Cell:
    def __init__(self, shell: InteractiveShell, interrupts: Interrupts) -> None:
        self.shell = shell
        self.stop = interrupts.stop
        self.transcript = Transcript()
        self.publisher = Publisher(shell)
        self.capture = Capture(shell, self.publisher.request, self._show_stray_output)
        self.details: Callable[[], str] = str
        """The end of the status line."""
        self.metadata: dict[str, Any] = {}
        self.output_chars = 16 * KB
        self.interrupts = interrupts
        self.show_now: Callable[[], object] = lambda: None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Whatever ends the block, the live view gives way to the record."""
        with self.interrupts.installed(), ExitStack() as cleanup:
            if button := self._button(background=False):
                cleanup.callback(button.close)
            live = self._live_output(button)
            self.show_now = live.catch_up
            try:
                with self.capture.installed():
                    yield
            finally:
                live.close()
                if aside := self.transcript.aside:
                    aside.outcome = "success"
                    self.transcript.blocks.append(aside)
                self.metadata["seconds"] = round(live.elapsed, 3)
                self.show_record(replace=True)

    def show_record(self, *, replace: bool = False, publisher: Publisher | None = None) -> None:
        publisher = publisher or self.publisher
        record = record_of(self.transcript, self.output_chars)
        if replace:
            publisher.clear(wait=bool(record))
        for n, output in enumerate(record):
            publisher.display(output, {} if n else {"truffle": self.metadata})

    def run_in_background(self) -> Callable[[], None]:
        """Start the live view. Returns the function that ends it, for any thread to call."""
        button = self._button(background=True)
        live = self._live_output(button)

        def end() -> None:
            live.close()
            self.metadata["seconds"] = round(live.elapsed, 3)
            (record,) = record_of(self.transcript, self.output_chars)
            live.overwrite(record, {"truffle": self.metadata})
            if button:
                button.close()

        return end

    def _button(self, *, background: bool) -> WidgetButton | InterruptButton | None:
        kernel = self.publisher.kernel
        # With no user, the runner would save the widget's state into the notebook.
        if kernel is None or not has_a_user(self.shell):
            return None
        if has_shell_thread(kernel):
            return WidgetButton(self.publisher, self._click)
        return None if background else InterruptButton(self.publisher)

    def _click(self) -> None:
        self.stop.press()
        self.interrupts.nudge()

    def _live_output(self, button: WidgetButton | InterruptButton | None) -> LiveOutput:
        return LiveOutput(
            self.publisher,
            self.transcript,
            self.stop,
            button,
            details=lambda: self.details(),
            on_tick=self.interrupts.nudge,
        )

    def _show_stray_output(self) -> None:
        if self.transcript.aside is None:
            stray, secrets = self.capture.stray, Secrets.from_environment()
            self.transcript.aside = Output(
                lambda: stray.snapshot().made_safe(secrets, unfinished=True)
            )
