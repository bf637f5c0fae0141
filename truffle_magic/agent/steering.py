"""Messages that the user types during a turn, on their way to the model."""

import threading
from collections.abc import Iterable

from truffle_magic.core.events import Notice


def not_sent(text: str) -> Notice:
    return Notice(f"The agent did not get this message: {text}")


class Steering:
    """Any thread sends, and the turn's own agent takes them between two requests."""

    def __init__(self) -> None:
        self.is_open = True
        self.waiting: tuple[str, ...] = ()
        self.is_urgent = False
        """A call that is only waiting should return."""
        self._lock = threading.Lock()

    def send(self, text: str) -> bool:
        """False if the turn takes no more."""
        with self._lock:
            if self.is_open:
                self.waiting += (text,)
                self.is_urgent = True
            return self.is_open

    def replay(self, texts: Iterable[str]) -> None:
        """Only the recording knows whether these cut a wait short."""
        with self._lock:
            self.waiting += tuple(texts)

    def take(self) -> tuple[str, ...]:
        with self._lock:
            taken, self.waiting, self.is_urgent = self.waiting, (), False
        return taken

    def close(self) -> tuple[str, ...]:
        """Returns the messages that never reached the model."""
        self.is_open = False
        return self.take()
