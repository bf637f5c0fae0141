"""`on_stop`, by which the user's code ends what Truffle does not know how to."""

import inspect
import warnings
from collections.abc import Callable
from typing import Self

from truffle_magic.core.errors import TruffleError
from truffle_magic.stop.owner import acting_for, current_owner


class Registration:
    """Stands in for the callback, so that `on_stop` can decorate a function."""

    def __init__(self, callback: Callable[[], object], remove: Callable[[], object]) -> None:
        self._callback, self._remove = callback, remove

    def __call__(self) -> object:
        return self._callback()

    def remove(self) -> None:
        """Take the callback back, unless the stop has already come."""
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.remove()

    def _ipython_display_(self) -> None:
        """As a cell's last line, it shows nothing."""


def on_stop(callback: Callable[[], object]) -> Registration:
    """Call `callback` once, in a thread of its own, if the running cell or turn is stopped.

    Call it, decorate a function with it, or limit it to a block with `with on_stop(job.cancel):`.
    The cell waits for the callback until the end of the grace period. Where Truffle does not
    handle the stop, as in a plain cell without `Truffle.all_cells`, this only warns.
    """
    if inspect.iscoroutinefunction(callback) or not _takes_no_arguments(callback):
        raise TruffleError(
            "on_stop needs a plain function that takes no arguments, as in on_stop(job.cancel)."
        )
    if (owner := current_owner()) and (ledger := owner.ledger):
        remove = ledger.callbacks.add(callback, lambda: acting_for(owner))
        ledger.note_spawn()
        return Registration(callback, remove)
    warnings.warn(
        "on_stop does nothing here, since Truffle does not handle this code's stop. "
        "Run `%config Truffle.all_cells = True` in an earlier cell.",
        stacklevel=2,
    )
    return Registration(callback, lambda: None)


def _takes_no_arguments(callback: Callable[..., object]) -> bool:
    try:
        inspect.signature(callback).bind()
    except TypeError:
        return False
    except ValueError:  # A function in C need not have a signature.
        pass
    return True
