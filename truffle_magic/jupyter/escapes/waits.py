"""Says what a stop is waiting for, in a cell that has no status line."""

import _thread
import contextvars
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from truffle_magic.core.milestone import Milestone
from truffle_magic.stop.scope import Scope

_QUIET_SECONDS = 0.5


@contextmanager
def announcing_waits(scope: Scope) -> Iterator[None]:
    over, said = Milestone(), set()

    def announce() -> None:
        while not over.join(_QUIET_SECONDS):
            for wait in scope.waiting:
                if wait.names not in said and not over.reached:
                    said.add(wait.names)
                    advice = " Interrupt again to end it now." if wait.deadline else ""
                    print(f"[{wait}.{advice}]", file=sys.stderr, flush=True)

    context = contextvars.copy_context()  # It tells ipykernel whose output this is.
    # A Thread's start takes locks, which a signal handler may not.
    unhook = scope.signal.on_abort(lambda: _thread.start_new_thread(context.run, (announce,)))
    try:
        yield
    finally:
        unhook()
        over.reach()
