"""``--ask``: waits for a yes, in a way that a stop can end."""

import anyio

from truffle_magic.compat.ipykernel import send_input_request
from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice
from truffle_magic.display.frames import question
from truffle_magic.jupyter.view.cell_run import CellRun
from truffle_magic.jupyter.view.cell_view import CellView
from truffle_magic.stop.user_code import user_code

_POLL_SECONDS = 0.02
_STILL_PENDING = "If JupyterLab says that input is pending, press its interrupt button once."


async def ask_approval(view: CellView, run: CellRun, tool_name: str) -> bool | str:
    """Whether the user agrees, or else what they said."""
    if not view.publisher.has_a_user:
        raise TruffleError(
            "Not run: it needs the user's yes, and there is no one to ask here. "
            "Run the notebook by hand, or without --ask."
        )
    answer = (await _ask(view, run, f"Allow this {tool_name} call? [y/N] ")).strip()
    return {"y": True, "yes": True, "n": False, "no": False}.get(answer.lower(), answer)


async def _ask(view: CellView, run: CellRun, prompt: str) -> str:
    if not view.catch_up():
        run.refresh()
        print(question(run.transcript))
    kernel = view.publisher.kernel
    if not (poll := kernel and send_input_request(kernel, prompt)):
        try:
            with user_code():
                return input(prompt)
        except (KeyboardInterrupt, EOFError):
            raise Aborted from None
    try:
        while (answer := poll()) is None:
            await anyio.sleep(_POLL_SECONDS)
    except anyio.get_cancelled_exc_class():
        if not run.scope.pressed:  # A limit ended the run.
            run.transcript.apply(Notice(_STILL_PENDING))
        raise
    return str(answer)
