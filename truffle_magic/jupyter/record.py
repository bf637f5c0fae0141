"""Keeps the record of what ran in this kernel, in order."""

import ast
import os
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from truffle_magic.compat.ipython import past_errors
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.notebook.record import Execution


class KernelRecord:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.kernel = os.urandom(6).hex()
        self.executions: list[Execution] = []
        self._running: tuple[ExecutionInfo, Execution] | None = None

    def add(self, execution: Execution) -> Execution:
        execution.kernel = self.kernel
        if self.executions:  # The clock may be coarse, or be set back.
            execution.at = max(execution.at, self.executions[-1].at + 1)
        self.executions.append(execution)
        return execution

    def ended(self, start: int) -> list[Execution]:
        running = self._running
        return [each for each in self.executions[start:] if not (running and each is running[1])]

    def is_latest(self, info: ExecutionInfo) -> bool:
        return self._running is not None and self._running[0] is info

    @contextmanager
    def following(self) -> Iterator[None]:
        self._add_earlier_cells()
        events = self._shell.events
        events.register("pre_run_cell", self._begin)
        events.register("post_run_cell", self._end)
        try:
            yield
        finally:
            events.unregister("pre_run_cell", self._begin)
            events.unregister("post_run_cell", self._end)

    def _add_earlier_cells(self) -> None:
        """Those before ``%load_ext``. IPython knows whether each failed, but not where."""
        errors = past_errors(self._shell) or {}
        for count in range(1, self._shell.execution_count + 1):
            source = self._shell.user_ns.get(f"_i{count}")
            if type(source) is str:
                self.add(
                    Execution("user", source, outcome="failed" if count in errors else "success")
                )

    def _begin(self, info: ExecutionInfo) -> None:
        # Without history it is a front end's probe, or another cell runs it. But nbval keeps none.
        is_nbval = self._shell.execution_count == 1 and not self._running
        if info.store_history or is_nbval:
            cell = getattr(info, "cell_id", None) and Origin(self._shell).cell_id
            execution = Execution("user", info.raw_cell or "", cell)
            self._running = info, self.add(execution)

    def _end(self, result: ExecutionResult | None) -> None:
        if not self._running or (result and result.info is not self._running[0]):
            return
        execution, self._running = self._running[1], None
        if not result:
            execution.outcome = "stopped"
        elif error := result.error_before_exec or result.error_in_exec:
            execution.outcome = "failed" if isinstance(error, Exception) else "stopped"
            if result.error_in_exec:
                execution.finished = self._finished(execution.source, error)
            else:
                execution.python = "pass"

    def _finished(self, source: str, error: BaseException) -> int:
        """IPython runs a cell one statement at a time, so the traceback tells how far it came."""
        steps = traceback.extract_tb(error.__traceback__, limit=3)
        step = next((each for each in steps if each.name == "<module>"), None)
        try:
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(self._shell.input_transformer_manager.transform_cell(source)).body
        except (SyntaxError, ValueError, RecursionError):
            return 0
        place = (step.lineno or 0, step.colno or 0) if step else (0, 0)
        return sum((each.end_lineno or 0, each.end_col_offset or 0) <= place for each in body)
