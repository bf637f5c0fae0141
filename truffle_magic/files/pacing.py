"""Keep a busy worker thread from starving the kernel's other threads."""

import time

_TURN_SECONDS = 0.01
_turn_ends = 0.0


def give_way() -> None:
    """Pause for a moment, if the last pause was a while ago.

    Python hands the GIL over only to a thread that has waited a whole switch interval. A stream of
    quick system calls restarts that wait each time, yet takes the GIL back before it can be had.
    """
    global _turn_ends
    if time.monotonic() > _turn_ends:
        time.sleep(0.0001)
        _turn_ends = time.monotonic() + _TURN_SECONDS
