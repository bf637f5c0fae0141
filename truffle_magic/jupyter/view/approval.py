"""``--ask``: waits for a yes, in a way that a stop can end."""

import anyio

from truffle_magic.compat.internals import has_a_user, send_input_request
from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice
from truffle_magic.core.text import one_line
from truffle_magic.display.frames import question
from truffle_magic.jupyter.cell import Cell
from truffle_magic.stop.user_code import user_code

_POLL_SECONDS = 0.02
_STILL_PENDING = "If JupyterLab says that input is pending, press its interrupt button once."


async def approve(cell: Cell, tool_name: str) -> None:
    if not has_a_user(cell.shell):
        raise TruffleError(
            "Not run: it needs the user's yes, and there is no one to ask here. "
            "Run the notebook by hand, or without --ask."
        )
    answer = (await _ask(cell, f"Allow this {tool_name} call? [y/N] ")).strip()
    if answer.lower() not in ("y", "yes"):
        said = "" if answer.lower() in ("", "n", "no") else f" They said: {one_line(answer)}"
        raise TruffleError(f"Not run: the user said no. Do not try another way.{said}")


async def _ask(cell: Cell, prompt: str) -> str:
    if cell.publisher.kernel is None:
        print(question(cell.transcript))  # A terminal has no live view.
        try:
            with user_code():
                return input(prompt)
        except (KeyboardInterrupt, EOFError):
            raise Aborted from None
    cell.show_now()
    poll = send_input_request(cell.publisher.kernel, prompt)
    try:
        while (answer := poll()) is None:
            await anyio.sleep(_POLL_SECONDS)
    except anyio.get_cancelled_exc_class():
        if not cell.stop.pressed:  # A limit ended the run.
            cell.transcript.apply(Notice(_STILL_PENDING))
        raise
    return answer
