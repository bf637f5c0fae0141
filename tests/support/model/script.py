"""The items that a scripted reply is made of. A plain string is one chunk of text."""

import json
import threading
import time
from dataclasses import dataclass

from tests.support.waiting import DEADLINE

FRESH_ID = object()


class Hold:
    """Stalls the reply until it is released or the client goes away."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()
        self.closed = threading.Event()
        self.closed_at = None

    def wait(self, timeout=DEADLINE):
        assert self.reached.wait(timeout), "No reply reached the hold."

    def release(self):
        self.released.set()

    def wait_closed(self, timeout=DEADLINE):
        assert self.closed.wait(timeout), "The client kept its connection open."

    def mark_closed(self):
        self.closed_at = time.perf_counter()
        self.closed.set()


@dataclass(frozen=True)
class Pause:
    """A slow server, for benchmarks. Tests use a hold."""

    seconds: float


@dataclass(frozen=True)
class Think:
    pieces: tuple


@dataclass(frozen=True)
class Call:
    name: str
    pieces: tuple
    id: object
    index: int | None


@dataclass(frozen=True)
class Cut:
    """Ends the stream cleanly, with no finish reason."""


@dataclass(frozen=True)
class Drop:
    """Resets the connection."""


@dataclass(frozen=True)
class Finish:
    """Ends the reply. The reason is in Chat Completions' words; each format translates it."""

    reason: str


@dataclass(frozen=True)
class Error:
    """An HTTP error, or the format's error event once the stream has begun."""

    status: int
    message: str = "Scripted error"
    headers: dict | None = None
    type: str | None = None
    code: str | None = None
    body: object = None
    """The whole answer, in place of the format's usual one."""


@dataclass(frozen=True)
class Raw:
    """One server-sent event: a dict as JSON, or a string as it is."""

    data: dict | str


def think(*pieces):
    return Think(pieces)


def call(name, arguments=None, /, *, id=FRESH_ID, index=None, hold=None, **named):
    """A tool call whose arguments arrive in two pieces, with `hold` between them."""
    text = arguments if isinstance(arguments, str) else json.dumps({**(arguments or {}), **named})
    middle = len(text) // 2
    return Call(name, tuple(filter(None, [text[:middle], hold, text[middle:]])), id, index)


hold, pause, cut, drop, finish, error, raw = Hold, Pause, Cut, Drop, Finish, Error, Raw
