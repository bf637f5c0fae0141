"""A shared kernel: takes each call from the tool server, and sees that it is answered."""

import asyncio
import os
import threading
from argparse import Namespace
from functools import partial

from IPython.core.interactiveshell import ExecutionResult

from truffle_magic.agent.run import Run
from truffle_magic.bridge.calls import STOPPED, instructions_for, listed
from truffle_magic.bridge.tool_server import RemoteCall, ToolServer
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice, Status
from truffle_magic.core.filesystem import real_path, real_working_folder
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.text import clean, one_line
from truffle_magic.jupyter.notebook_name import notebook_name
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.sharing.kernel_queue import KernelQueue
from truffle_magic.jupyter.sharing.outside_call import OutsideCall, look_on
from truffle_magic.jupyter.sharing.shared_run import PendingCall, SharedRun
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope
from truffle_magic.undo.fence import project_of

_WAITING = "Waiting for the notebook's running cell"
_ENDED = "The user has stopped sharing the kernel."
_UNSEEN = (
    "Not run: the cell that showed your calls is gone, so the user would not see this one. "
    "Ask them to run %truffle share in a cell of its own."
)


class Share:
    def __init__(self, session: Session, flags: Namespace) -> None:
        """Made in the cell that is to show the calls. `flags` are those of ``%%agent --bg``."""
        self._flags = flags
        self._session, self._view = session, CellView(session.shell)
        self._check_settings()
        self._run, self._ended = SharedRun(session.shell), Milestone()
        self._notes: list[str] = []
        tools = OutsideCall(session, flags, Scope(), self._view).tools
        self._jobs = tools.get("jobs")
        path, folder = session.notebook_path(), real_working_folder()
        folders = {folder, project_of(folder), real_path(os.path.dirname(path))}
        self.server = ToolServer(
            self._arrive,
            listed(tools.values()),
            instructions=instructions_for(tools),
            notebook=path or notebook_name(session.shell).replace(" ", "-"),
            folders=[*folders],
        )
        self._queue = KernelQueue[PendingCall](self._view.publisher, self._turn_is_over)
        session.shell.events.register("post_run_cell", self._after_cell)

    def show(self) -> None:
        self._view.show_until(self._run, self._ended)

    def close(self) -> None:
        self.server.close()
        self._queue.close()
        self._session.shell.events.unregister("post_run_cell", self._after_cell)
        for pending in self._run.calls:
            pending.call.refuse(_ENDED)
            pending.scope.signal.abort()
        self._run.transcript.apply(Notice("The kernel is no longer shared."))
        self._ended.reach()

    async def take_turn(self, origin: Origin) -> None:
        """As the cell that the queue has sent."""
        if not (pending := self._queue.take(origin)):
            return
        chat = self._session.chat
        with pending.scope, interruptible(pending.scope), chat.busy(), chat.undo.as_a_cell():
            try:
                self._check_settings()
                run = OutsideCall(self._session, self._flags, pending.scope, self._view)
            except TruffleError as error:
                pending.call.refuse(str(error))
                return
            if self._begin(pending, run):
                await run.take(pending.call, self._notes)

    def _check_settings(self) -> None:
        settings, publisher = self._session.settings, self._view.publisher
        settings.check_guards()
        if mode := self._session.chat.record_replay:
            raise TruffleError(
                "An outside agent's calls cannot be recorded or replayed. "
                f"Run %truffle {'replay' if mode.replays else 'record'} off first."
            )
        if settings.ask and not publisher.is_signed:
            raise TruffleError(
                "Under Truffle.ask, a shared kernel can ask for your yes only through the "
                "companion, which this page lacks. Use Truffle.read_only in its place."
            )

    def _arrive(self, call: RemoteCall) -> None:
        publisher = self._view.publisher
        if publisher.is_superseded or publisher.cell_id in self._session.log.deleted:
            call.refuse(_UNSEEN)
        if self._ended.reached:
            call.refuse(_ENDED)
        if call.answered.reached:
            return
        call.client, call.status = one_line(clean(call.client), 40), _WAITING
        pending = PendingCall(call, Scope(self._session.settings.grace))
        if not self._run.calls:
            self._run.transcript.apply(Status(_WAITING))
        self._run.begin(pending)
        call.answered.then(partial(self._run.end, pending))
        call.abandoned.then(pending.scope.signal.abort)
        pending.scope.signal.on_abort(lambda: None if pending.run else call.refuse(STOPPED))
        jobs = self._jobs
        if jobs and call.name == jobs.name and jobs.traits_for(call.arguments).changes == "nothing":
            # A wait for a job may take hours, in which the kernel must stay the user's.
            threading.Thread(
                target=self._look_on, args=[pending], name="truffle-share", daemon=True
            ).start()
        else:
            self._queue.put(pending)

    def _look_on(self, pending: PendingCall) -> None:
        assert self._jobs
        run = Run(
            tools={self._jobs.name: self._jobs},
            limits=self._session.settings.limits(),
            scope=pending.scope,
        )
        if self._begin(pending, CellRun(self._session.shell, pending.scope)):
            asyncio.run(look_on(pending.call, run, self._run.transcript.apply))

    def _begin(self, pending: PendingCall, run: CellRun) -> bool:
        """False if it was stopped while it waited."""
        pending.run, run.transcript = run, self._run.transcript
        pending.call.status = f"Running {pending.call.name}"
        if pending.scope.signal.aborted:
            pending.call.refuse(STOPPED)
        return not pending.call.answered.reached

    def _after_cell(self, result: ExecutionResult | None) -> None:
        """A user who stops their own cell does not want what waits behind it to start."""
        if result is None or not isinstance(result.error_in_exec, Exception | None):
            for pending in self._run.calls:
                if not pending.run:
                    pending.scope.signal.abort()

    def _turn_is_over(self, pending: PendingCall) -> None:
        pending.call.refuse("The kernel did not finish the call. Ask the user to look at it.")
