"""``run``: a cell's source goes to the `python` tool, and its outputs go under the cell."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import anyio

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import MimeBundle, Result, metadata_of
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import INTERRUPTED, one_line, with_notes
from truffle_magic.core.tool import Call
from truffle_magic.jupyter.tools.notebook.in_page import InPage
from truffle_magic.notebook.cells import Cell
from truffle_magic.secrets.masking import Secrets

if TYPE_CHECKING:
    from truffle_magic.jupyter.rerun import Rerun

_SECONDS_AFTER_A_STOP = 0.25


class Runner:
    def __init__(
        self,
        python: Callable[[Cell, AbortSignal, Call], Awaitable[Result]],
        page: InPage | None,
        secrets: Secrets,
        count: int,
        rerun: "Rerun | None",
    ) -> None:
        """`count` is that of the agent's own cell, in whose execution these cells run."""
        self._python, self._page, self._secrets, self._count = python, page, secrets, count
        self._rerun = rerun

    async def run(
        self, cell: Cell, name: str, label: str, signal: AbortSignal, call: Call
    ) -> Result:
        """`label` adds to `name` what helps the user to find the cell."""
        if cell.kind != "code":
            raise TruffleError("That cell holds text, and only a code cell can be run.")
        if cell.source.lstrip().startswith("%%agent"):
            raise TruffleError("That cell is a request to you, so only the user can run it.")
        if call.approve:
            await call.approve(Result(f"Run {label}:\n{cell.source}"))
        signal.raise_if_aborted()
        try:
            result = await self._python(cell, signal, call)
        except BaseException:
            if shown := call.progress().shown:  # With nothing to show, the old outputs are better.
                with (
                    anyio.move_on_after(_SECONDS_AFTER_A_STOP, shield=True),
                    suppress(TruffleError),
                ):
                    await self._show(cell, name, (*shown, INTERRUPTED))
            raise
        outcome = "The cell failed." if result.failed else "The cell ran."
        text, plain = (with_notes(outcome, each) for each in (result.text, result.plain))
        shown = (f"Ran {label}.", *(result.shown or ()))
        result = replace(result, text=text, plain=result.plain and plain, shown=shown)
        call.report(lambda: result)
        try:
            if await self._show(cell, name, (result.shown or ())[1:]):
                return replace(result, shown=(f"Ran {label}. Its output is under it.",))
        except TruffleError as error:
            note = f"Its output is not under the cell. {error}"
            return replace(result, text=with_notes(text, note), shown=(*(result.shown or ()), note))
        return result

    async def _show(self, cell: Cell, name: str, shown: tuple[str | MimeBundle, ...]) -> bool:
        safe = Result(shown=shown).made_safe(self._secrets).shown or ()
        outputs = [_output(item, self._count) for item in safe if item]
        if self._rerun:
            self._rerun.note_early_run(cell, outputs)
        if not (page := self._page):
            return False
        try:
            await off_loop(lambda: page.show(cell, name, outputs, self._count))
        except TruffleError:
            if self._rerun and self._rerun.is_replaying:  # The page has the cell's last form.
                return False
            raise
        return True


def _output(item: str | MimeBundle, count: int) -> dict[str, Any]:
    """As nbformat has it."""
    if isinstance(item, str):
        return {"output_type": "stream", "name": "stdout", "text": item.removesuffix("\n") + "\n"}
    kind, data = getattr(item, "kind", "display"), {"data": item, "metadata": metadata_of(item)}
    if kind == "error":
        lines = item["text/plain"].splitlines() or [""]
        name, _, value = one_line(strip_colour(lines[-1])).partition(": ")
        return {"output_type": "error", "ename": name, "evalue": value, "traceback": lines}
    if kind == "value":
        return {"output_type": "execute_result", "execution_count": count, **data}
    return {"output_type": "display_data", **data}
