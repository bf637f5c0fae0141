"""``%%agent``: one turn of the conversation, on the kernel's own event loop."""

from argparse import Namespace
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Image
from truffle_magic.core.text import clean
from truffle_magic.core.tool import AnyTool, Tool
from truffle_magic.jupyter.magics.agent_run import AgentRun
from truffle_magic.jupyter.magics.blocking import run_on_this_thread
from truffle_magic.jupyter.magics.grammar import agent_flags
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope

_running: set[Scope] = set()
_turns_of_request: Counter[str | None] = Counter()


def run_agent_blocking(session: Session, line: str, body: str) -> object:
    """The kernel's loop is held up by the caller, so the turn gets one of its own."""
    if _running:
        raise TruffleError("A turn is already running. Run this %%agent once it has ended.")
    return run_on_this_thread(lambda: run_agent(session, line, body))


async def run_agent(session: Session, line: str, body: str) -> object:
    """Returns the cell's value: a typed answer that ``--out`` does not take."""
    flags, lead = agent_flags().read_leading(line)
    agent_flags().refuse_misplaced(lead, body)
    prompt = "\n".join(filter(None, [lead, body.removesuffix("\n")]))
    if not prompt.strip():
        raise TruffleError("The cell is empty. Write your request on the lines below %%agent.")
    session.settings.check_guards()
    if flags.bg:
        from truffle_magic.jupyter.magics.agent_job import start_agent_job

        await start_agent_job(session, flags, prompt)
        return None
    with Scope(session.settings.grace) as scope, interruptible(scope):
        scope.hold(_as_running(scope))
        view = CellView(session.shell)
        run = ForegroundRun(session, flags, scope, view)
        session.note_cell(lambda: CellView(session.shell).show_final(run))
        with view.showing(run):
            answer = await run.take(run.run.secrets.mask(clean(prompt)))
    if flags.out:
        run.changes.assign(flags.out, answer)
    return answer if flags.kind and not flags.out else None


class ForegroundRun(AgentRun):
    """It works among the user's variables, and joins the conversation."""

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: CellView) -> None:
        super().__init__(session, flags, scope, view)
        # As under %run, where the second prompt of a cell must not pass for an edit of the first.
        if (earlier := _count_turn(view.publisher.id)) and self._cell_id:
            self._cell_id += f"+{earlier}"

    def tools_with(self, shared: dict[str, AnyTool]) -> dict[str, AnyTool]:
        return self._kernel_tools | shared | _own_tools(self._session.shell.user_ns)

    @asynccontextmanager
    async def entered(self, prompt: str) -> AsyncIterator[Sequence[str | Image]]:
        about = self._cell_id, self._flags.model, self.run, self.changes
        async with self._chat.turn(prompt, *about, self.emit) as lead:
            yield lead


@contextmanager
def _as_running(scope: Scope) -> Iterator[None]:
    _running.add(scope)
    try:
        yield
    finally:
        _running.remove(scope)


def _count_turn(request_id: str | None) -> int:
    """Returns how many turns the request has taken before."""
    earlier = _turns_of_request[request_id]
    _turns_of_request.clear()
    _turns_of_request[request_id] = earlier + 1
    return earlier


def _own_tools(names: dict[str, Any]) -> dict[str, AnyTool]:
    # By type, not isinstance, which would wake a lazy proxy. Sorted, for a stable prompt prefix.
    own = [value for value in list(names.values()) if type(value) is Tool]
    return {tool.name: tool for tool in sorted(own, key=lambda tool: tool.name)}
