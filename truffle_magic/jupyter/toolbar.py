"""An interrupt that comes as a message, and reaches only the running cell and what it started.

Jupyter's own signals the kernel's whole process group. The `truffle` kernelspec and the companion
send a message instead.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.views import run_cache
from truffle_magic.stop.clock import process_clock

KERNELSPEC_VARIABLE = "TRUFFLE_KERNELSPEC"


class Toolbar:
    def __init__(self, kernel: Any, settings: Truffle) -> None:
        self._kernel, self._settings = kernel, settings
        self._since, self._in_cell = _now(), False
        self._was_asked = False

    @contextmanager
    def taking_messages(self) -> Iterator[None]:
        kernel, handlers = self._kernel, self._kernel.control_handlers
        usual = {name: handlers[name] for name in ("interrupt_request", "shutdown_request")}

        def interrupt(stream: Any, idents: Any, message: dict[str, Any]) -> None:
            self._was_asked = True
            self.interrupt()
            kernel.session.send(stream, "interrupt_reply", {"status": "ok"}, message, idents)

        def shut_down(*request: Any) -> Any:
            # Jupyter interrupts a kernel before it ends it, and that one was meant for all.
            if self._was_asked:
                from truffle_magic.process.group import interrupt_group

                interrupt_group()
            return usual["shutdown_request"](*request)

        # Removed, since a kernel that this one starts may have another kernelspec.
        if os.environ.pop(KERNELSPEC_VARIABLE, None) and sys.platform != "win32":
            from truffle_magic.stop.gil import lend_gil_to

            lend_gil_to(kernel.control_thread, kernel.control_stream.socket.FD)
        handlers.update(interrupt_request=interrupt, shutdown_request=shut_down)
        try:
            yield
        finally:
            handlers.update(usual)

    def note_boundary(self, *, in_cell: bool) -> None:
        self._since, self._in_cell = _now(), in_cell

    def interrupt(self) -> None:
        live = [(run, each) for each in list(run_cache.runs.values()) if (run := each.run)]
        if runs := [run for run, each in live if each.holds_kernel or run.holds_main_thread()]:
            for run in runs:
                run.scope.press()
        else:
            self._interrupt_plain_code()

    def _interrupt_plain_code(self) -> None:
        from truffle_magic.process.group import born_since
        from truffle_magic.stop.interrupts import signal_main_thread
        from truffle_magic.stop.signal_probe import presses

        presses.come_as_messages = True
        # Code also runs outside cells, as a widget's callback does. An idle kernel ignores SIGINT.
        is_busy = self._in_cell or signal.getsignal(signal.SIGINT) != signal.SIG_IGN
        has_scope = self._in_cell and self._settings.all_cells  # Which ends them in order.
        children = born_since(*self._since) if is_busy and not has_scope else []
        signal_main_thread(signal.SIGINT)
        self._kernel.io_loop.add_callback(lambda: None)  # Or a cell that awaits sleeps on.
        for child in children:
            child.send(signal.SIGINT)


def _now() -> tuple[float, int]:
    """As a process's birth is given, and the latest pid: Linux's clock ticks only every 10 ms."""
    if sys.platform != "linux":
        return time.time(), 0
    pid = 0
    with suppress(OSError, ValueError, IndexError), open("/proc/loadavg", "rb", 0) as file:
        pid = int(file.read(128).split()[-1])
    return process_clock(), pid
