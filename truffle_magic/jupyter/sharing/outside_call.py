"""One call from an agent in a terminal. To undo, it is a turn."""

from argparse import Namespace
from contextlib import suppress

from truffle_magic.agent.conversation import Turn
from truffle_magic.agent.run import Run
from truffle_magic.agent.turn import stoppable
from truffle_magic.bridge.calls import STOPPED, RemoteExecution
from truffle_magic.bridge.tool_server import RemoteCall
from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import AnyTool
from truffle_magic.jupyter.guarded_run import GuardedRun
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import only_reading


class OutsideCall(GuardedRun):
    """It shows in the cell that shared the kernel."""

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: CellView) -> None:
        super().__init__(session, flags, scope, view)
        wanted, tools = session.settings.tools, self._lent_tools()
        tools = {name: tool for name, tool in tools.items() if wanted is None or name in wanted}
        self._run.tools = only_reading(tools) if session.settings.read_only else tools

    @property
    def tools(self) -> dict[str, AnyTool]:
        return dict(self._run.tools)

    def holds_main_thread(self) -> bool:
        return True

    async def take(self, call: RemoteCall, notes: list[str]) -> None:
        """`notes` are what the agent has yet to be told, such as an undo."""
        words = " ".join(str(value) for value in call.arguments.values())
        label = one_line(self.masked(f"{call.client}: {call.name} {words}"), 200)
        self.changes.turn, self.changes.tell = Turn(label), notes.append
        self._guard.bystanders.update(call.pids)
        execution = RemoteExecution(call, self._run, self._emit, self._chat.conversation.seen)
        try:
            with self.capture.installed():
                async with self._guarded(label):
                    ending = await _execute(execution, self._run, self._emit)
        finally:
            self._chat.undo.push(self.changes)
            self.conclude()
        execution.answer(ending, *notes)
        notes.clear()


async def look_on(call: RemoteCall, run: Run, emit: Emit) -> None:
    """For a call that changes nothing, and needs no kernel."""
    execution = RemoteExecution(call, run, emit, SeenFiles())
    execution.answer(await _execute(execution, run, emit))


async def _execute(execution: RemoteExecution, run: Run, emit: Emit) -> str:
    """Returns why it was cut short, if it was."""
    try:
        with suppress(Aborted):
            async with stoppable(run, emit):
                await execution.execute(run.signal)
    except TruffleError as error:
        execution.settle()
        emit(Notice(str(error), failed=True))
        return str(error)
    execution.settle()
    return STOPPED if run.signal.aborted else ""
