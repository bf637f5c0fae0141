"""What a cell is doing, apart from how that is shown."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.limits import KB
from truffle_magic.core.secrets import Secrets
from truffle_magic.display.transcript import Transcript
from truffle_magic.jupyter.view.capture import Capture
from truffle_magic.stop.scope import Scope


class CellRun:
    """A view only reads it, and presses its scope. `%%shell` and `%%agent` each have their kind."""

    output_chars = 16 * KB

    def __init__(self, shell: InteractiveShell, scope: Scope) -> None:
        self.scope = scope
        self.transcript = Transcript()
        self.capture = Capture(shell)

    def details(self) -> str:
        """The end of the status line."""
        return ""

    def metadata(self) -> dict[str, Any]:
        return {}

    def refresh(self) -> None:
        """Bring the transcript up to date with output that is polled. Called from any thread."""
        if stray := self.capture.stray:
            secrets = Secrets.from_environment()
            self.transcript.show_aside(stray.snapshot().made_safe(secrets, unfinished=True))

    def conclude(self) -> None:
        """Make the transcript final, once no view is reading it."""
        self.refresh()
        self.transcript.keep_aside()
