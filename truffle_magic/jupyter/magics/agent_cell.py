"""``%%agent``: one turn of the conversation, on the kernel's own event loop."""

from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict
from functools import reduce
from typing import Any

from truffle_magic.agent.guidance import Guidance
from truffle_magic.agent.run import Answer, Run
from truffle_magic.agent.turn import Setup, TurnTaker
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import CallStarted, Emit, Event, Notice
from truffle_magic.core.result import Image
from truffle_magic.core.text import clean
from truffle_magic.core.tool import AnyTool, Tool
from truffle_magic.jupyter.magics.grammar import agent_flags
from truffle_magic.jupyter.notebook.toolset import kernel_tools
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.view.approval import Approval
from truffle_magic.jupyter.view.cell_run import CellRun, Question
from truffle_magic.jupyter.view.cell_view import CellView
from truffle_magic.models.choice import chosen_model
from truffle_magic.models.replier import Replier
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import built_in_tools


async def run_agent(session: Session, line: str, body: str) -> object:
    """Returns the cell's value: a typed answer that ``--out`` does not take."""
    flags, lead = agent_flags().read_leading(line)
    agent_flags().refuse_misplaced(lead, body)
    prompt = "\n".join(filter(None, [lead, body.removesuffix("\n")]))
    if not prompt.strip():
        raise TruffleError("The cell is empty. Write your request on the lines below %%agent.")
    session.settings.check_guards()
    with Scope(session.settings.grace) as scope, interruptible(scope):
        view = CellView(session.shell)
        run = AgentRun(session, flags, scope, view)
        session.note_cell(lambda: CellView(session.shell).show_final(run))
        with view.showing(run):
            answer = await run.take(run.run.secrets.mask(clean(prompt)))
    if flags.out:
        run.changes.assign(flags.out, answer)
    return answer if flags.kind and not flags.out else None


class AgentRun(CellRun, TurnTaker):
    """A turn as a notebook takes it: told of the notebook, undoable, and recorded or replayed."""

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: CellView) -> None:
        CellRun.__init__(self, session.shell, scope)
        settings, names = session.settings, session.shell.user_ns
        self._chat, self._cell_id = session.chat, view.publisher.cell_id
        self.changes = self._chat.undo.begin()
        self._replayed: tuple[str, str] | None = None

        self._approval = Approval(view, self)
        self._seconds: float | None = None

        async def approve(call: CallStarted) -> Answer:
            return await self._approval.ask(call.name)

        budget = {name: value for name, value in vars(flags).items() if name.startswith("max_")}
        run = Run(
            limits=settings.limits(**budget),
            scope=scope,
            approve=approve if flags.ask or settings.ask else None,
            on_change=self.changes.note_file,
        )
        setup = Setup(
            model=flags.model or settings.model,
            model_options=settings.model_options(),
            tools=kernel_tools(session, run, self.capture, self.changes)
            | built_in_tools()
            | _placed_tools(flags.on)
            | _own_tools(names),
            wanted=settings.tools if flags.tools is None else flags.tools.replace(",", " ").split(),
            read_only=flags.read_only or settings.read_only,
            mcp=self._chat.mcp,
            mcp_servers=settings.mcp_servers,
            answer_type=flags.kind and _type_named(flags.kind, names),
        )
        self._model_flag = flags.model
        TurnTaker.__init__(self, setup, run, self._chat.conversation, self._follow)

    async def take(self, prompt: str) -> object:
        try:
            return await super().take(prompt)
        finally:
            self.transcript.conclude(stopped=self.scope.signal.aborted)
            if summary := self.changes.summary():
                self.emit(Notice(f"Changes: {'; '.join(summary)}."))
            self._seconds = self.elapsed()
            self._chat.count(prompt, self.run.usage)

    @asynccontextmanager
    async def replies(self, prompt: str) -> AsyncIterator[tuple[Replier, Emit]]:
        tape, cell_id, run = self._chat.tape, self._cell_id, self.run
        if tape and (turn := await tape.find(prompt, cell_id, run, self.emit)):
            self._replayed = tape.recording.file.name, turn.start.model
            async with tape.replaying(turn, cell_id, run, self.emit) as replies:
                yield replies
            return
        try:
            model = chosen_model(self.setup.model)
        except TruffleError as error:
            if not (tape and tape.replays and tape.recording.turns):
                raise
            raise TruffleError(f"{tape.lack(prompt, cell_id)} {error}") from None
        recording = tape and tape.recording_of(prompt, cell_id, model, run, self.emit)
        with recording or nullcontext(self.emit) as follow:
            async with self.model_replies(follow) as replies:
                yield replies

    def note_guidance(self, guidance: Guidance) -> None:
        if self._chat.is_news(guidance):
            super().note_guidance(guidance)

    @asynccontextmanager
    async def entered(self, prompt: str) -> AsyncIterator[Sequence[str | Image]]:
        about = self._cell_id, self._model_flag, self.run, self.changes
        async with self._chat.turn(prompt, *about, self.emit) as lead:
            yield lead

    def question(self) -> Question | None:
        return self._approval.question

    def answer(self, text: str) -> None:
        self._approval.answer(text)

    def elapsed(self) -> float:
        return self._seconds or super().elapsed()

    def summary(self) -> str:
        return "The agent was stopped." if self.scope.signal.aborted else "The agent has finished."

    def details(self) -> str:
        if self._replayed:
            return "replaying {} ({})".format(*self._replayed)
        return str(self.run.usage) if self.run.usage.requests else ""

    def metadata(self) -> dict[str, Any]:
        replayed = {"replayed": self._replayed[1]} if self._replayed else {}
        return {**replayed, "usage": asdict(self.run.usage)}

    def refresh(self) -> None:
        super().refresh()
        for path, progress in self.run.running.copy().items():
            self.transcript.show_progress(path, progress())

    def _follow(self, event: Event) -> None:
        self.changes.follow(event)
        self.transcript.apply(event)


def _placed_tools(on: str | None) -> dict[str, AnyTool]:
    from truffle_magic.tools.bash import bash, bash_on

    return {} if on is None else {bash.name: bash_on(on)}


def _own_tools(names: dict[str, Any]) -> dict[str, AnyTool]:
    # By type, not isinstance, which would wake a lazy proxy. Sorted, for a stable prompt prefix.
    own = [value for value in list(names.values()) if type(value) is Tool]
    return {tool.name: tool for tool in sorted(own, key=lambda tool: tool.name)}


def _type_named(name: str, names: dict[str, Any]) -> object:
    first, *attributes = name.split(".")
    try:
        if (kind := reduce(getattr, attributes, names[first])) is not None:
            return kind
    except (KeyError, AttributeError):
        pass
    raise TruffleError(
        f"--as {name}: there is no such class. Define a dataclass or a pydantic model first."
    )
