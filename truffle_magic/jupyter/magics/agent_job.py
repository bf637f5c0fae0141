"""``%%agent --bg``: a turn on a thread and an event loop of its own, as a job."""

import asyncio
import contextvars
import threading
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from truffle_magic.agent.conversation import Conversation
from truffle_magic.core.abort import Aborted, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Notice
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image
from truffle_magic.core.text import clean, one_line
from truffle_magic.jupyter.magics.agent_run import AgentRun
from truffle_magic.jupyter.magics.job_views import JobView, attach
from truffle_magic.jupyter.magics.turn_job import TurnJob
from truffle_magic.jupyter.session import Session
from truffle_magic.models.choice import chosen_model
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.owner import acting_for
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import choose_tools

_TOLD = "You are working in the background. You cannot use the notebook's variables or cells."


async def start_agent_job(session: Session, flags: Namespace, prompt: str) -> None:
    view, scope = JobView(session), Scope(session.settings.grace)
    run = BackgroundRun(session, flags, scope, view)
    prompt = run.run.secrets.mask(clean(prompt))
    with interruptible(scope), cancel_on_abort(scope.signal):
        await run.brief(prompt)
    job = run.start(prompt)
    session.note_cell(lambda: attach(session, job))
    view.show(run, job.ended)


class BackgroundRun(AgentRun):
    """It has no tool that runs code in the kernel, which is the user's meanwhile."""

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: JobView) -> None:
        super().__init__(session, flags, scope, view)
        self._refuse_what_cannot_work(view)
        self.conversation = Conversation()
        self.conversation.turns = list(self._chat.conversation.turns)
        self._lead: Sequence[str | Image] = ()

    async def brief(self, prompt: str) -> None:
        """Here, since only the kernel's own thread may look at its variables."""
        level, run = self._session.settings.context, self.run
        notebook = await off_loop(partial(self._chat.picture.viewer(), run.signal))
        briefing = await self._chat.context.briefing(
            prompt, notebook, level, run, self.conversation.seen
        )
        for notice in briefing.notices:
            self.emit(Notice(notice))
        self._lead = [*self._chat.notes, *briefing.parts, _TOLD]

    def start(self, prompt: str) -> TurnJob:
        self._job = TurnJob(self, prompt, self._cell_id)
        self._chat.guards.share_kernel(self.changes.files)
        with acting_for(None):
            # The cell's context, in which the file tools know to spare an open notebook.
            work = partial(contextvars.copy_context().run, self._work, prompt)
            threading.Thread(target=work, name="truffle-agent", daemon=True).start()
        return self._job

    def wanted_tools(self) -> list[str] | None:
        wanted = super().wanted_tools()
        if self._flags.tools and (lacking := set(wanted or ()) & self._kernel_tools.keys()):
            raise TruffleError(
                f"A background agent has no {min(lacking)} tool, so that the kernel stays free. "
                "Leave out that tool, or --bg."
            )
        return wanted and [name for name in wanted if name not in self._kernel_tools]

    @asynccontextmanager
    async def entered(self, prompt: str) -> AsyncIterator[Sequence[str | Image]]:
        turn = self.conversation.begin(prompt)
        try:
            yield self._lead
        finally:
            self._chat.undo.finish(self.changes, turn)

    def hint(self) -> str:
        stop = f"%truffle stop {self._job.name} ends this job, and so does a kernel restart."
        return super().hint() or stop

    def metadata(self) -> dict[str, object]:
        return {**super().metadata(), "job": self._job.name}

    def _refuse_what_cannot_work(self, view: JobView) -> None:
        """In the cell itself, where an error stops a Run All."""
        setup, publisher = self.setup, view.publisher
        if self._flags.kind and not self._flags.out:
            raise TruffleError("With --bg, the cell has no value to hold --as. Add --out VAR.")
        if self.run.approve and publisher.has_a_user and not self._approval.can_be_seen:
            raise TruffleError(
                "A background agent can ask for your yes only through the companion, which this "
                "page lacks. Leave out --bg, or use --read-only in place of --ask."
            )
        if not setup.mcp_servers:
            choose_tools(setup.tools, setup.wanted)
        if not self._chat.tape:
            chosen_model(setup.model)

    def _work(self, prompt: str) -> None:
        stopped, fault = False, ""
        try:
            with self.scope:
                answer = asyncio.run(self.take(prompt))
            if self._flags.out:
                self.changes.assign(self._flags.out, answer)
        except Aborted:
            stopped = True
        except BaseException as error:  # Whatever it is, the job has to end.
            named = isinstance(error, TruffleError)
            fault = self.run.secrets.mask(one_line(str(error) if named else repr(error), 2_000))
        self._job.finish(stopped=stopped, fault=fault)
