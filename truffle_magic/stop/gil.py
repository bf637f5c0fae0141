"""Lets a thread read its messages while a C call on the main thread holds the GIL.

A call that an interrupt can end runs Python's signal handlers now and then. So a small process
watches the thread's descriptor, and when that goes unread, sends a signal whose handler sleeps.
"""

import os
import selectors
import signal
import subprocess
import sys
import threading
import time

assert sys.platform != "win32"

SAFE_TO_INTERRUPT = True
_LOAN_SECONDS, _MAX_LOANS = 0.1, 50
_WATCHER = """
import posix, select, sys, time
owner, messages, number = map(int, sys.argv[1:])
if posix.fork():  # No child of the kernel's, or `os.wait` there would wait for it.
    posix._exit(0)
unread = 0
while 0 not in select.select([0, messages], [], [], 1)[0]:
    time.sleep(0.02)
    unread = (unread + 1) % 11 if select.select([messages], [], [], 0)[0] else 0
    posix.kill(owner, number if unread == 10 else 0)  # It raises once the kernel is gone.
"""

_watchers: list[subprocess.Popen[bytes]] = []


def lend_gil_to(reader: threading.Thread, descriptor: int) -> None:
    """For as long as this process lives."""
    signal.signal(signal.SIGURG, lambda *_: _lend(reader))
    signal.siginterrupt(signal.SIGURG, False)
    arguments = map(str, (os.getpid(), descriptor, int(signal.SIGURG)))
    _watchers.append(
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHER, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[descriptor],
            cwd="/",
            start_new_session=True,
        )
    )
    _watchers[-1].wait()


def _lend(reader: threading.Thread) -> None:
    """Until it waits for its next message: one that it has half handled would not ring again."""
    for _ in range(_MAX_LOANS):
        time.sleep(_LOAN_SECONDS)
        frame = sys._current_frames().get(reader.ident or 0)
        if frame is None or frame.f_globals is vars(selectors):
            return
