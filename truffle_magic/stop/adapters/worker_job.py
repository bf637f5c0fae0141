"""A job as a process pool's worker runs it. Workers import this, so it imports little.

A worker may be older than the job's scope, and shares nothing with it but files, whose names start
with the scope's address: `FOLDER/VARIABLE=MARK-`. The worker keeps that variable, for the jobs'
commands, until a job has another address, or an empty one, which is nobody's. It maps a file of
flags, so that a job costs no system call.
"""

import mmap
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any

BELL: int | None = getattr(signal, "SIGURG", None)
"""Ignored by default, so one that comes after the job's end harms neither the pool nor its next."""
STOP_FILE = "stopped"
"""For a worker that has yet to make its flags."""
BUSY, STOPPED = 0, 1
_LOOKS_FOR_A_STOP, _POLL_SECONDS = 25, 0.01


def refusal() -> CancelledError:
    # An Exception, since any other kind ends a worker of multiprocessing.
    return CancelledError("The cell that submitted this job was stopped.")


class _Worker:
    """This process, and the scope whose job it ran last."""

    def __init__(self) -> None:
        self.address = ""
        self._undo = ExitStack()
        self.flags: mmap.mmap | bytearray = bytearray(2)
        self._usual_handler: object = None

    def serve(self, address: str) -> None:
        self.address, self.flags = address, bytearray(2)
        self._undo.close()
        if not address:
            return
        variable, mark = os.path.basename(address).removesuffix("-").split("=")
        if variable in os.environ:
            self._undo.callback(os.environ.update, {variable: os.environ[variable]})
        else:
            self._undo.callback(os.environ.pop, variable, None)
        os.environ[variable] = mark
        with suppress(OSError), open(f"{address}{os.getpid()}", "w+b", 0) as file:
            file.write(bytes(2))
            self.flags = mmap.mmap(file.fileno(), 0)
        if os.path.exists(address + STOP_FILE):
            self.flags[STOPPED] = True
        if BELL and signal.getsignal(BELL) != self._answer_bell:
            self._usual_handler = signal.signal(BELL, self._answer_bell)

    def forget(self) -> None:
        self.address, self.flags, self._undo = "", bytearray(2), ExitStack()

    def _answer_bell(self, *details: object) -> None:
        if self.flags[STOPPED]:
            if self.flags[BUSY]:
                raise KeyboardInterrupt
        elif callable(self._usual_handler):
            self._usual_handler(*details)


_worker = _Worker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_worker.forget)


def run(address: str, job: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    if address != _worker.address:
        _worker.serve(address)
    flags = _worker.flags
    try:
        try:
            flags[BUSY] = True
            if flags[STOPPED]:
                raise refusal()
            return job(*args, **options)
        finally:
            flags[BUSY] = False
    except KeyboardInterrupt:
        # Jupyter's interrupt gets here before the kernel has made a stop of it.
        for _ in range(_LOOKS_FOR_A_STOP):
            if flags[STOPPED]:
                raise refusal() from None
            time.sleep(_POLL_SECONDS)
        raise


def run_item(item: tuple[Any, ...]) -> Any:
    return run(*item)
