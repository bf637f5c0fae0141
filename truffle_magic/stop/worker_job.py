"""A job as a process pool's worker runs it. Workers import this, so it imports little.

A worker may be older than the job's scope, and shares nothing with it but files. It leaves a sign
for as long as it runs the job, and a stop leaves one for it and then rings.
"""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any

BELL: int | None = getattr(signal, "SIGURG", None)
"""Ignored by default, so one that comes after the job's end harms neither the pool nor its next."""
STOPPED = "stopped"
_LOOKS_FOR_A_STOP, _POLL_SECONDS = 25, 0.01


def refusal() -> CancelledError:
    # An Exception, since any other kind ends a worker of multiprocessing.
    return CancelledError("The cell that submitted this job was stopped.")


def run(
    prefix: str, env: dict[str, str], job: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    over = False

    def is_stopped() -> bool:
        return os.path.exists(prefix + STOPPED)

    def answer_bell(*_: object) -> None:
        if is_stopped() and not over:
            raise KeyboardInterrupt

    with ExitStack() as undo:
        for name, value in env.items():
            undo.callback(_set_variable, name, os.environ.get(name))
            os.environ[name] = value
        try:
            try:
                if BELL and (before := signal.getsignal(BELL)) is not None:
                    undo.callback(signal.signal, BELL, before)
                    signal.signal(BELL, answer_bell)
                with suppress(OSError):  # The temporary folder was cleaned.
                    os.close(os.open(sign := f"{prefix}{os.getpid()}", os.O_CREAT | os.O_WRONLY))
                    undo.callback(_remove, sign)
                if is_stopped():
                    raise refusal()
                return job(*args, **options)
            finally:
                over = True
        except KeyboardInterrupt:
            # Jupyter's interrupt gets here before the kernel has made a stop of it.
            for _ in range(_LOOKS_FOR_A_STOP):
                if is_stopped():
                    raise refusal() from None
                time.sleep(_POLL_SECONDS)
            raise


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
