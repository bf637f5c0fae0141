"""The terminal that a command writes to under `tty`, and reads from under `stdin`."""

import os
import select
import sys
import termios
import threading
import time
from collections.abc import Callable

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.terminal import COLUMNS, ROWS
from truffle_magic.process.prompts import Prompt, ended_error, is_a_question, names_a_secret

_OUTPUT_MODES, _LOCAL_MODES = 1, 3
_CTRL_D = b"\x04"
_REACTION = 0.03  # For the read that took a line to return.


def open_terminal(*, ordinary: bool = False) -> tuple[int, int]:
    ours, theirs = os.openpty()
    if ordinary:
        termios.tcsetwinsize(theirs, (24, 80))
        return ours, theirs
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    settings = termios.tcgetattr(theirs)
    settings[_OUTPUT_MODES] &= ~termios.OPOST  # Or each newline would gain a carriage return.
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    return ours, theirs


class Keyboard:
    """Types into a terminal, and tells whether something is waiting for that."""

    def __init__(self, ours: int, theirs: int, output: int) -> None:
        self.output_under_way = False
        """Some may have been read, and not yet passed on."""
        self._outputs = {ours, output}
        self._typed = 0.0
        self._lock = threading.Lock()
        self._peek = os.open(os.ttyname(theirs), os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        self._keys: int | None = os.dup(ours)
        os.set_blocking(ours, False)
        self._answered = self._asked_in_secret = False

    def note_output(self, any_came: bool) -> None:
        self._answered &= not any_came
        self.output_under_way = False

    def prompt(self, last_line: Callable[[], str]) -> Prompt:
        with self._lock:
            if self._keys is None:
                return Prompt()
            # In this order, so that the text is all that it printed before it began to read.
            is_read = not _is_readable(self._peek) and self._has_reader()
            settled = not any(map(_is_readable, self._outputs)) and not self.output_under_way
            text, modes = last_line(), termios.tcgetattr(self._keys)[_LOCAL_MODES]
            secret = not modes & termios.ECHO or names_a_secret(text)
            # A program that polls for its input is in no read. It shows only by its manner.
            asks = not self._answered and (is_a_question(text) or not modes & termios.ICANON)
            waiting = settled and (is_read or asks) and time.monotonic() > self._typed + _REACTION
            if waiting:
                self._asked_in_secret = secret
            return Prompt(text, secret, waiting)

    def type(self, line: bytes, prompt: str) -> None:
        with self._lock:
            if self._keys is None:
                raise ended_error()
            # The prompt may have timed out, or never have hidden what it asks for. Echo stays
            # off: turning it back on could cross with the next prompt's turning it off.
            settings = termios.tcgetattr(self._keys)
            hide = self._asked_in_secret or names_a_secret(prompt)
            if hide and settings[_LOCAL_MODES] & termios.ECHO:
                settings[_LOCAL_MODES] = settings[_LOCAL_MODES] & ~termios.ECHO | termios.ECHONL
                termios.tcsetattr(self._keys, termios.TCSANOW, settings)
            self._answered, self._asked_in_secret, self._typed = True, False, time.monotonic()
            try:
                os.write(self._keys, line if line.endswith(_CTRL_D) else line + b"\n")
            except BlockingIOError:
                raise TruffleError(
                    "The command has not read the earlier lines. Wait until it asks."
                ) from None

    def close(self) -> None:
        with self._lock:
            if self._keys is not None:
                os.close(self._keys)
                os.close(self._peek)
            self._keys = None

    def _has_reader(self) -> bool:
        """Linux lets one process read at a time, and turns away a second that will not wait."""
        try:
            if sys.platform == "linux":
                os.read(self._peek, 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


def _is_readable(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return any(event & select.POLLIN for _, event in poll.poll(0))
