"""Gives a plain cell a scope: a stop ends what the cell started, and a normal end leaves it."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CodeType, TracebackType
from typing import Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from truffle_magic.core.abort import Aborted
from truffle_magic.core.patching import wrapped
from truffle_magic.jupyter.escapes.waits import announcing_waits
from truffle_magic.jupyter.magics.entry import OUR_CELL
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.tools.python.evaluate import short_traceback
from truffle_magic.stop.children import Children
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.owner import current_ledger
from truffle_magic.stop.scope import Scope
from truffle_magic.stop.spawn_hooks import watching_spawns
from truffle_magic.stop.tasks import cancelling_tasks, cancelling_this_task
from truffle_magic.stop.user_code import user_code

_OURS = (
    "truffle_magic.stop",
    "truffle_magic.core.patching",
    "truffle_magic.jupyter.escapes",
    __name__,
)


@contextmanager
def scoping_cells(shell: InteractiveShell, settings: Truffle) -> Iterator[None]:
    cells = _Cells(shell, settings)
    with (
        watching_spawns(),  # Held throughout, so that no cell pays for it.
        wrapped(shell, "run_ast_nodes", cells.run_cell),
        wrapped(shell, "run_code", cells.run_statement),
        wrapped(shell, "showtraceback", _without_our_frames),
    ):
        shell.events.register("pre_run_cell", cells.note)
        try:
            yield
        finally:
            shell.events.unregister("pre_run_cell", cells.note)


class _Cells:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self._shell, self._settings = shell, settings
        self._next_is_plain = False

    def note(self, info: ExecutionInfo) -> None:
        self._next_is_plain = not OUR_CELL.match(info.raw_cell or "")

    async def run_cell(self, run: Any, *args: Any, **options: Any) -> bool:
        """Returns whether it failed. A cell that another runs, as %%capture does, is part of it."""
        is_plain, self._next_is_plain = self._next_is_plain, False
        if not is_plain or current_ledger():
            return bool(await run(*args, **options))
        with Scope(self._settings.grace) as scope, interruptible(scope), announcing_waits(scope):
            children = Children(scope)
            with children.owning() as owner, ExitStack() as hooks:
                with suppress(RuntimeError):  # A terminal has no event loop.
                    hooks.enter_context(cancelling_tasks(owner, self._shell.user_global_ns))
                failed = bool(await run(*args, **options))
            children.join()
        for note in children.notes:
            print(f"[{note}]", file=sys.stderr)
        if scope.signal.aborted and not failed:
            return self._abort(options.get("result"))
        return failed

    async def run_statement(
        self, run: Any, code: CodeType, result: Any = None, *, async_: bool = False
    ) -> bool:
        ledger = current_ledger()
        if ledger is None:
            return bool(await run(code, result, async_=async_))
        if ledger.scope.signal.aborted:
            print("[Stopped, so the rest of the cell was not run.]", file=sys.stderr)
            return self._abort(result)
        with user_code(code), ExitStack() as hooks:
            if async_ and self._shell.loop_runner is self._shell.loop_runner_map["asyncio"][0]:
                hooks.enter_context(cancelling_this_task(ledger.scope))
            return bool(await run(code, result, async_=async_))

    def _abort(self, result: ExecutionResult | None) -> bool:
        """The code has caught the stop, but Run All must halt."""
        try:
            raise Aborted
        except Aborted as error:
            if result:
                result.error_in_exec = error
            self._shell.showtraceback()
        return True


def _without_our_frames(show: Any, *args: Any, **options: Any) -> Any:
    error, seen = sys.exception(), set()
    ledger = current_ledger()
    if error and ledger and ledger.scope.signal.aborted:
        _shorten(error)
    while error and id(error) not in seen:
        seen.add(id(error))
        _unlink_ours(error.__traceback__)
        error = error.__cause__ or error.__context__
    return show(*args, **options)


def _shorten(error: BaseException) -> None:
    """IPython takes up to a second to format a library's frames. ``%debug`` still has them."""
    if not hasattr(error, "_render_traceback_"):
        lines = short_traceback(error).splitlines()
        vars(error).update(_render_traceback_=lambda: lines)


def _unlink_ours(step: TracebackType | None) -> None:
    while step and (following := step.tb_next):
        if str(following.tb_frame.f_globals.get("__name__")).startswith(_OURS):
            step.tb_next = following.tb_next
        else:
            step = following
