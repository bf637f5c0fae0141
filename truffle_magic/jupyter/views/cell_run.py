"""What a cell is doing, apart from how that is shown."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.limits import KB
from truffle_magic.core.result import MimeBundle
from truffle_magic.display.final import MAX_OUTPUTS, final_output
from truffle_magic.display.transcript import Note, Transcript
from truffle_magic.jupyter.views.capture import Capture
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.scope import Scope


@dataclass(frozen=True)
class Question:
    """A line that the run takes from the user."""

    number: int
    """Differs from one question to the next, so that no answer is taken for another's."""
    prompt: str = ""
    secret: bool = False
    waiting: bool = True
    """False while the run would take a line, but is not held up for one."""
    approval: bool = False
    """It asks for a yes, so the companion adds buttons."""


def cut_off(what: str) -> str:
    return (
        f"When this was saved, {what} had not ended. "
        "The notebook's end cuts off such work, unless %truffle wait comes first."
    )


class CellRun:
    """A view only reads it, and presses its scope. `%%shell` and `%%agent` each have their kind."""

    output_chars = 16 * KB
    blocks_its_cell = False
    """It is shown as a job is, among other output, but its cell waits for it."""

    def __init__(self, shell: InteractiveShell, scope: Scope) -> None:
        self.scope = scope
        self.transcript = Transcript()
        self.capture = Capture(shell)
        self.controls = ExitStack()
        """What views have opened for it, to be closed when it concludes."""
        self._started = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def restart(self) -> None:
        self._started = time.monotonic()

    def resting(self) -> str:
        """While it has nothing to stop, a line in place of the button and the status."""
        return ""

    def holds_main_thread(self) -> bool:
        """Though its cell has ended, so that an interrupt is meant for it."""
        return False

    def question(self) -> Question | None:
        return None

    def answer(self, text: str) -> None:
        """To the present question. Called from any thread."""

    def answer_to(self, number: int, text: str) -> None:
        """An answer that comes late, as from a second page, is dropped."""
        if (question := self.question()) and question.number == number:
            self.answer(text)

    @property
    def takes_messages(self) -> bool:
        return False

    def steer(self, text: str) -> bool:
        """Pass on what the user typed unasked. False if it comes too late. For any thread."""
        return False

    def note_unsent(self, text: str) -> None:
        """The user typed this, and the run ended without it."""

    def note_seen(self) -> None:
        """Its final output has reached a cell."""

    def hint(self) -> str:
        """A line that shows below the status line, and only while it runs."""
        return ""

    def summary(self) -> str:
        """One line on how it ended, for a user who was looking elsewhere."""
        return "The cell was stopped." if self.scope.signal.aborted else "The cell has ended."

    def epitaph(self) -> str:
        """What a page puts in the place of the status line if the kernel goes away."""
        return "This was still running when its kernel ended, and it ended too."

    def unfinished(self) -> Transcript:
        """What a runner saves until the run ends, which the notebook may do first."""
        return self.transcript.cut_short(Note(cut_off("this turn")))

    def details(self) -> str:
        """The end of the status line."""
        return ""

    def metadata(self) -> dict[str, Any]:
        return {}

    def final_outputs(self, most: int = MAX_OUTPUTS) -> list[MimeBundle]:
        return final_output(self.transcript, self.output_chars, most)

    def refresh(self) -> None:
        """Bring the transcript up to date with output that is polled. Called from any thread."""
        if stray := self.capture.stray:
            secrets = Secrets.from_environment()
            self.transcript.show_aside(stray.snapshot().made_safe(secrets, unfinished=True))

    def conclude(self) -> None:
        """Make the transcript final, once no view is reading it."""
        self.controls.close()
        self.refresh()
        self.transcript.keep_aside()
