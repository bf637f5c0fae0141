"""What finished calls left running. A stop ends that too, and has to say so."""

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.milestone import Milestone


class Leftovers:
    def __init__(self, signal: AbortSignal) -> None:
        self._running: dict[Milestone, str] = {}
        self._signal = signal

    def watch(self, call: str, gone: Milestone) -> None:
        """`gone` is reached when all that `call` started has ended."""

        def note_end() -> None:
            if not self._signal.aborted:
                del self._running[gone]

        self._running[gone] = call
        gone.then(note_end)

    @property
    def notes(self) -> list[str]:
        """After a stop."""
        return [
            f"The stop also ended what `{call}` had left running, unless that had detached."
            for call in dict.fromkeys(self._running.copy().values())
        ]
