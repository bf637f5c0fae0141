"""Watches the SIGINT handlers that the user's code installs, so that none swallows a stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

from truffle_magic.core.patching import wrapped
from truffle_magic.stop import user_code

Handler = Callable[[int, FrameType | None], object]


@dataclass(frozen=True)
class _Watched:
    handler: Handler
    on_return: Callable[[FrameType | None], object]

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.handler(number, frame)
        self.on_return(frame)


@contextmanager
def watching_handlers(on_return: Callable[[FrameType | None], object]) -> Iterator[None]:
    """`on_return` gets the frame that goes on, after such a handler has raised nothing."""

    def install(original: Any, signalnum: int, handler: Any) -> Any:
        if signalnum == signal.SIGINT and callable(handler) and user_code.is_here():
            handler = _Watched(handler, on_return)
        return _as_given(original(signalnum, handler))

    def look_up(original: Any, signalnum: int) -> Any:
        return _as_given(original(signalnum))

    with wrapped(signal, "signal", install), wrapped(signal, "getsignal", look_up):
        yield


def _as_given(handler: object) -> object:
    return handler.handler if isinstance(handler, _Watched) else handler
