"""One call of the `python` tool, from its start to its result or its stop."""

import asyncio
import math
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import anyio
import anyio.to_thread

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.result import Result
from truffle_magic.core.tool import AnyTool, Call, Tool
from truffle_magic.core.traits import Look, Traits
from truffle_magic.core.work import Waiting
from truffle_magic.display.bundles import storable
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.python.containment import contained
from truffle_magic.jupyter.notebook.python.evaluate import evaluate, short_traceback
from truffle_magic.jupyter.notebook.python.figures import draw_open_figures, with_images
from truffle_magic.jupyter.view.captured import Captured
from truffle_magic.stop.dask_work import cancelling_futures
from truffle_magic.stop.started import Started
from truffle_magic.stop.user_code import user_code

_TRAITS = Traits(
    changes="variables",
    look=Look(source="code", language="python"),
    instructions="The python tool runs in the user's live notebook, where their variables took "
    "long to make. Prefer new names to overwriting theirs, and never change their data in place "
    "unless asked.",
)


def python_tool(cell: Cell, changes: Changes) -> AnyTool:
    async def python(code: str, *, signal: AbortSignal, call: Call) -> Result:
        """Run Python in the user's notebook. Returns prints, the last value and figures."""
        signal.raise_if_aborted()
        async with call.change_lock:
            signal.raise_if_aborted()
            with changes.watching_variables():
                result = await _PythonCall(cell, signal, call).run(code)
            if not result.failed:
                changes.code.append(code)
            return result

    return Tool(python, _TRAITS)


class _PythonCall:
    def __init__(self, cell: Cell, signal: AbortSignal, call: Call) -> None:
        self._cell, self._shell, self._signal, self._call = cell, cell.shell, signal, call
        self._captured = Captured(call.limits)
        self._started = Started(cell.shell.user_global_ns, cell.capture.owns_caller)
        self._grace_ends = math.inf

    async def run(self, code: str) -> Result:
        capture, call = self._cell.capture, self._call
        call.report(self._progress)
        call.adopt(self)
        with (
            capture.into(self._captured),
            self._started.watching(),
            self._reacting_to_a_stop(),
            cancelling_futures(self._signal, capture.owns_caller),
            contained(self._shell, capture.owns_caller),
        ):
            failed = await self._run_and_report(code)
        call.report(self._captured.snapshot)
        self._signal.raise_if_aborted()
        return with_images(replace(self._captured.snapshot(), failed=failed), call.limits)

    async def _run_and_report(self, code: str) -> bool:
        shell, report = self._shell, ""
        try:
            with user_code():
                try:
                    value = await evaluate(code, shell.user_global_ns, shell.user_ns)
                    self._show(value)
                except (Exception, SystemExit) as error:
                    self._signal.raise_if_aborted()
                    report = short_traceback(error)
                draw_open_figures(shell)
        except BaseException as error:
            task = asyncio.current_task()
            if self._signal.aborted or (task and task.cancelling()):
                raise Aborted(self._signal.reason) from None
            report = short_traceback(error)  # The code's own KeyboardInterrupt or CancelledError.
        finally:
            self._cell.capture.drain_descriptors()
        if report:
            self._captured.display({"text/plain": report})
        return bool(report)

    def _show(self, value: object) -> None:
        formatter = self._shell.display_formatter
        if value is not None and formatter and (data := formatter.format(value)[0]):
            self._captured.display(storable(data))

    @contextmanager
    def _reacting_to_a_stop(self) -> Iterator[None]:
        """From a thread, since the code may be blocked on the very processes that must end."""
        stopped: queue.SimpleQueue[bool] = queue.SimpleQueue()  # Safe in a signal handler.
        finished = threading.Event()

        def react() -> None:
            if stopped.get():
                grace = self._call.limits.grace
                self._grace_ends = time.monotonic() + grace
                self._started.end_processes()
                if not finished.wait(min(grace, threading.TIMEOUT_MAX)):
                    self._cell.stop.kill()

        thread = threading.Thread(target=react, name="truffle-python", daemon=True)
        thread.start()
        unhook = self._signal.on_abort(lambda: stopped.put(True))
        try:
            yield
        finally:
            unhook()
            finished.set()
            stopped.put(False)
            thread.join()
            if self._signal.aborted:
                self._started.end_processes()  # The code may have started more as it unwound.

    waiting = None

    def end(self, grace: float) -> None:
        pass

    async def settle(self) -> None:
        self._started.cancel_tasks()
        await anyio.to_thread.run_sync(self._started.end_processes)

    def _progress(self) -> Result:
        result = self._captured.snapshot()
        if not self._signal.aborted:
            return result
        if self._cell.interrupts.delivered:
            return replace(result, status=str(Waiting(("the code's clean-up",), self._grace_ends)))
        return replace(result, status="Waiting for a long call to return", killable=False)
