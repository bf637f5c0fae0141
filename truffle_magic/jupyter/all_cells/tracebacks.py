"""Keeps our handler and our wrappers out of a plain cell's tracebacks, and a stop's short."""

import sys
from types import TracebackType
from typing import Any

from truffle_magic import stop
from truffle_magic.core import patching
from truffle_magic.jupyter import escapes
from truffle_magic.jupyter.tools.python.evaluate import short_traceback
from truffle_magic.stop.owner import current_ledger

_OURS = (stop.__name__, patching.__name__, escapes.__name__, __name__.rpartition(".")[0])


def without_our_frames(show: Any, *args: Any, **options: Any) -> Any:
    error, seen = sys.exception(), set()
    ledger = current_ledger()
    if error and ledger and ledger.scope.signal.aborted:
        _shorten(error)
    while error and id(error) not in seen:
        seen.add(id(error))
        _unlink_ours(error.__traceback__)
        error = error.__cause__ or error.__context__
    return show(*args, **options)


def _shorten(error: BaseException) -> None:
    """IPython takes up to a second to format a library's frames. ``%debug`` still has them."""
    if not hasattr(error, "_render_traceback_"):
        lines = short_traceback(error).splitlines()
        vars(error).update(_render_traceback_=lambda: lines)


def _unlink_ours(step: TracebackType | None) -> None:
    while step and (following := step.tb_next):
        if str(following.tb_frame.f_globals.get("__name__")).startswith(_OURS):
            step.tb_next = following.tb_next
        else:
            step = following
