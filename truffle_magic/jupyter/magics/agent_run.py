"""What the turn of any ``%%agent`` cell is, whether or not it holds the kernel."""

from argparse import Namespace
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict
from functools import reduce
from typing import TYPE_CHECKING, Any

from truffle_magic.agent.guidance import Guidance
from truffle_magic.agent.run import Answer, Run
from truffle_magic.agent.steering import not_sent
from truffle_magic.agent.turn import Setup, TurnTaker
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import CallStarted, Emit, Event, Notice
from truffle_magic.core.text import clean, one_line
from truffle_magic.core.tool import AnyTool
from truffle_magic.jobs.job import Job
from truffle_magic.jobs.tool import AgentsJobs, still_running
from truffle_magic.jupyter.notebook.tape import Tape
from truffle_magic.jupyter.notebook.toolset import kernel_tools
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.approval import Approval
from truffle_magic.jupyter.views.cell_run import CellRun, Question
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.models.choice import chosen_model
from truffle_magic.models.replier import Replier
from truffle_magic.process.command import Command
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import built_in_tools

if TYPE_CHECKING:
    from truffle_magic.store.steps import RecordedTurn

_TOLD_OF_OTHER_DATA = (
    "Your earlier replies were replayed from a recording that was made with other data. "
    "Trust the tools' results over them."
)


class AgentRun(CellRun, TurnTaker):
    """Open to the user's messages and answers, undoable, and recorded or replayed."""

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: CellView) -> None:
        CellRun.__init__(self, session.shell, scope)
        settings = session.settings
        self._session, self._flags = session, flags
        self._chat, self._cell_id = session.chat, view.publisher.cell_id
        self.changes = self._chat.undo.begin()
        self._replayed: tuple[str, str] | None = None
        self._alarm = ""
        self._approval = Approval(view, self, busy=not flags.bg)
        jobs = AgentsJobs(scope, flags.on, self._cell_id, self._note_job)
        self._seconds: float | None = None

        async def approve(call: CallStarted) -> Answer:
            return await self._approval.ask(call.name)

        budget = {name: value for name, value in vars(flags).items() if name.startswith("max_")}
        run = Run(
            limits=settings.limits(**budget),
            scope=scope,
            approve=approve if flags.ask or settings.ask else None,
            confirm=self._approval.confirm,
            on_adopt=self._note_work,
        )
        self._commands: list[Command] = []
        self._files_are_known = False
        self._guard = self._chat.guards.guard(
            run, self.changes, self._follow, lambda: self.conversation.turns[-1].id
        )
        run.guard = self._guard.watching
        shared = built_in_tools() | _placed_tools(flags.on)
        shared["jobs"] = jobs.tool()
        self._kernel_tools = kernel_tools(
            session.shell, settings, session.chat, run, self.capture, self.changes
        )
        setup = Setup(
            model=flags.model or settings.model,
            model_options=session.model_options(),
            tools=self.tools_with(shared),
            wanted=self.wanted_tools(),
            read_only=flags.read_only or settings.read_only,
            mcp=self._chat.mcp,
            mcp_servers=settings.mcp_servers,
            answer_type=flags.kind and _type_named(flags.kind, session.shell.user_ns),
        )
        TurnTaker.__init__(self, setup, run, self._chat.conversation, self._follow)

    def tools_with(self, shared: dict[str, AnyTool]) -> Mapping[str, AnyTool]:
        """`shared` are those that need nothing of the kernel."""
        return shared

    def wanted_tools(self) -> list[str] | None:
        named = self._flags.tools
        return self._session.settings.tools if named is None else named.replace(",", " ").split()

    def _follow(self, event: Event) -> None:
        self.changes.follow(event)
        self.transcript.apply(event)

    def _note_job(self, job: Job) -> None:
        self.changes.jobs.append(job)
        self._note_work(job.command)

    def _note_work(self, work: object) -> None:
        if isinstance(work, Command):
            self._commands.append(work)
            self._guard.claim(work.pid)

    async def _take_guarded(self, prompt: str) -> object:
        try:
            with self._guard:
                return await super().take(prompt)
        finally:
            running = [command.pid for command in self._commands if not command.gone.reached]
            self._chat.guards.share_kernel(self.changes.files)
            self._files_are_known = await self._guard.finish(running + self.run.children.pids())

    async def take(self, prompt: str) -> object:
        try:
            return await self._take_guarded(prompt)
        finally:
            self.transcript.conclude(stopped=(stopped := self.scope.signal.aborted))
            for text in self.run.steering.close():
                self.note_unsent(text)
            if stopped:
                for line in still_running(self.changes.jobs):
                    self.emit(Notice(line))
            if summary := self.changes.summary():
                self.emit(Notice(f"Changes: {'; '.join(summary)}."))
            if not self._files_are_known:
                self.emit(Notice("To see all that it did to files, run %truffle diff"))
            if stopped and not self._flags.bg:
                self._chat.note_stop(self.changes.files)
            if self._alarm:  # Last, so that it is next to the answer.
                self.transcript.raise_alarm(self._alarm)
            self._seconds = self.elapsed()
            self._chat.count(prompt, self.run.usage)

    @asynccontextmanager
    async def replies(self, prompt: str) -> AsyncIterator[tuple[Replier, Emit]]:
        tape, cell_id, run = self._chat.tape, self._cell_id, self.run
        if tape and (turn := await tape.find(prompt, cell_id, run, self.emit)):
            async with self._replaying(tape, turn) as replies:
                yield replies
            return
        try:
            model = chosen_model(self.setup.model)
        except TruffleError as error:
            if not (tape and tape.replays and tape.recording.turns):
                raise
            raise TruffleError(f"{tape.lack(prompt, cell_id)} {error}") from None
        if tape:
            self.transcript.add_caption(tape.recording.caption(model))
        recording = tape and tape.recording_of(
            prompt, cell_id, model, run, self.conversation, self.emit
        )
        with recording or nullcontext(self.emit) as follow:
            async with self.model_replies(follow) as replies:
                yield replies

    @asynccontextmanager
    async def _replaying(
        self, tape: Tape, turn: "RecordedTurn"
    ) -> AsyncIterator[tuple[Replier, Emit]]:
        self._replayed = tape.recording.file.name, turn.start.model
        self.transcript.add_caption(tape.recording.caption(turn.start.model))
        conversation = self.conversation
        playing = tape.replaying(turn, self._cell_id, self.run, conversation, self.emit)
        async with playing as (replay, follow):
            before = conversation.turns[-1:]
            try:
                yield replay.replier, follow
            finally:
                if conversation.turns[-1:] != before:
                    conversation.turns[-1].saw_other_data = bool(replay.differences)
                    self._alarm = self._about_other_data(tape, replay.differences)

    def _about_other_data(self, tape: Tape, differences: list[str]) -> str:
        """A later reply may quote an earlier turn's results, though its own are as recorded."""
        earlier = [turn.prompt for turn in self.conversation.turns if turn.saw_other_data]
        if differences:
            where = f"here ({one_line(', '.join(dict.fromkeys(differences)), 200)})"
            self._chat.tell_model(_TOLD_OF_OTHER_DATA)
        elif earlier:
            where = f"in an earlier turn ({one_line(earlier[0], 60)!r})"
        else:
            return ""
        kept = f" So may the variable {self._flags.out}." if self._flags.out else ""
        return (
            f"This cell was replayed, and the data differed from the recording {where}. "
            "The replies were written for the old data, so the answer and whatever the agent "
            f"wrote may be wrong.{kept} {tape.way_to_ask_again}"
        )

    def note_guidance(self, guidance: Guidance) -> None:
        if self._chat.is_news(guidance):
            super().note_guidance(guidance)

    def question(self) -> Question | None:
        return self._approval.question

    def answer(self, text: str) -> None:
        self._approval.answer(text)

    @property
    def takes_messages(self) -> bool:
        return self.run.steering.is_open

    def steer(self, text: str) -> bool:
        text = self.run.secrets.mask(clean(text)).strip()
        return bool(text) and self.run.steering.send(text)

    def note_unsent(self, text: str) -> None:
        self.emit(not_sent(self.run.secrets.mask(clean(text))))

    def hint(self) -> str:
        waiting = one_line(" · ".join(self.run.steering.waiting), 300)
        return waiting and f"The agent gets this after the current step: {waiting}"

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


def _placed_tools(on: str | None) -> dict[str, AnyTool]:
    from truffle_magic.tools.bash import bash, bash_on

    return {} if on is None else {bash.name: bash_on(on)}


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
