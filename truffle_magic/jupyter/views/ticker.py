"""One thread for all live views, so that many jobs together cost little more than a few."""

import logging
import threading
import time
from collections.abc import Callable

TICK = 0.125

logger = logging.getLogger(__name__)
_ticks: dict[Callable[[int], object], None] = {}
_lock = threading.Lock()
_running = False


def add(tick: Callable[[int], object]) -> None:
    """Call `tick` regularly, with the number of views that there are."""
    global _running
    with _lock:
        _ticks[tick] = None
        if not _running:
            _running = True
            threading.Thread(target=_run, name="truffle-live", daemon=True).start()


def remove(tick: Callable[[int], object]) -> None:
    _ticks.pop(tick, None)


def _run() -> None:
    global _running
    while True:
        time.sleep(TICK)
        with _lock:
            if not (ticks := list(_ticks)):
                _running = False
                return
        while ticks:
            try:
                ticks[-1](len(_ticks))
            except Exception:
                logger.exception("A live view failed, and will show only its final output")
                remove(ticks[-1])
            ticks.pop()  # Or a view that has closed would be held through the sleep.
