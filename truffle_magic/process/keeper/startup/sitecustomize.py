"""Lets a Python that a script starts with ``&`` save on a stop. prelude.sh puts it on PYTHONPATH.

A shell starts such a job with SIGINT and SIGQUIT ignored, and Python then never raises
KeyboardInterrupt. ``set -m`` would prevent that, but it breaks ``kill 0`` and ``setsid``.
Any Python may run this, however old.
"""

import os
import sys


def _hear_interrupts():  # type: () -> None
    signal = sys.modules.get("_signal") or __import__("signal")
    if signal.getsignal(signal.SIGINT) == signal.getsignal(signal.SIGQUIT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # So that a worker which this program makes ignore SIGINT goes on ignoring it.
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def _make_way():  # type: () -> None
    """Leave the path as it would have been, and run the module that this one hides."""
    folder, me = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, me)


_hear_interrupts()
_make_way()
