"""Shows what a model's library warns of, such as a retired model, as one line without a path."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.text import one_line

# Not warnings.catch_warnings: it would also take those of the user's tasks and threads.
_emit: ContextVar[Emit | None] = ContextVar("emit", default=None)


class _Show:
    def __init__(self) -> None:
        self.usual = warnings.showwarning

    def __call__(self, message: Warning | str, *details: Any, **named: Any) -> None:
        if emit := _emit.get():
            emit(Notice(one_line(str(message), 300)))
        else:
            self.usual(message, *details, **named)


@contextmanager
def warnings_as_notices(emit: Emit) -> Iterator[None]:
    def is_not_ours(record: logging.LogRecord) -> bool:
        """With logging at INFO, each request would add a line to the cell that a replay lacks."""
        return record.levelno != logging.INFO or _emit.get() is None

    logger = logging.getLogger("httpx2")
    logger.addFilter(is_not_ours)
    token, show = _emit.set(emit), _Show()
    if not isinstance(show.usual, _Show):  # Sub-agents overlap, and end in any order.
        warnings.showwarning = show
    try:
        yield
    finally:
        _emit.reset(token)
        logger.removeFilter(is_not_ours)
        if warnings.showwarning is show:
            warnings.showwarning = show.usual
