"""The turn of an ``%%agent`` cell, from its flags to its last notice. Start at `take`."""

from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.agent.steering import not_sent
from truffle_magic.agent.turn import Setup, chosen_tools, make_loop, stoppable
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image
from truffle_magic.core.text import one_line, plural
from truffle_magic.core.tool import AnyTool, Tool
from truffle_magic.jobs.job import Job
from truffle_magic.jupyter.context import Briefing
from truffle_magic.jupyter.guarded_run import GuardedRun
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.models.choice import chosen_model, open_model
from truffle_magic.models.replier import Replier
from truffle_magic.notebook.cells import Notebook
from truffle_magic.stop.scope import Scope
from truffle_magic.store.record_replay import Asked, RecordReplay
from truffle_magic.tools import built_in_tools, choose_tools
from truffle_magic.tools.bash import bash, bash_on
from truffle_magic.undo.first_use import FirstUses
from truffle_magic.undo.later_edits import LaterEdits, WrittenFiles

if TYPE_CHECKING:
    from truffle_magic.store.steps import RecordedTurn

_TOLD_OF_BACKGROUND = (
    "You are working in the background. You cannot use the notebook's variables or cells."
)
_TOLD_OF_OTHER_DATA = (
    "Your earlier replies were replayed from a recording that was made with other data. "
    "Trust the tools' results over them."
)


class AgentTurn(GuardedRun):
    """Open to the user's messages and answers, undoable, and recorded or replayed.

    With ``--bg`` it works on a copy of the conversation, and has no tool that runs code in the
    kernel, which is the user's meanwhile.
    """

    _when_it_reads = "after the current step"

    def __init__(self, session: Session, flags: Namespace, scope: Scope, view: CellView) -> None:
        super().__init__(session, flags, scope, view)
        self.job: Job | None = None
        """The job that it runs as, with ``--bg``."""
        self._conversation = self._chat.conversation
        self._rerun = None if flags.bg else self._chat.rerun
        self._background_lead: Sequence[str | Image] = ()
        self._replayed: tuple[str, str] | None = None
        self._alarm = ""
        self._seconds: float | None = None
        self._setup = self._make_setup()
        if flags.bg:
            self._refuse_what_cannot_work_in_background(view)
            self._conversation = Conversation()
        elif (earlier := self._chat.count_turn(view.publisher.id)) and self.cell_id:
            # As under %run, where a cell's second prompt must not pass for an edit of the first.
            self.cell_id += f"+{earlier}"

    # Setting up

    def _make_setup(self) -> Setup:
        shell, settings, flags = self._session.shell, self._session.settings, self._flags
        tools = built_in_tools()
        if flags.on is not None:
            tools[bash.name] = bash_on(flags.on)
        tools[self._jobs.name], of_kernel = self._jobs, self._of_kernel
        wanted = settings.tools if flags.tools is None else flags.tools.replace(",", " ").split()
        if not flags.bg:
            tools = of_kernel | tools | _users_tools(shell.user_ns)
        elif wanted:
            lacking = of_kernel.keys() & set(wanted)
            if lacking and flags.tools:
                raise TruffleError(
                    f"A background agent has no {min(lacking)} tool, so that the kernel stays "
                    "free. Leave out that tool, or --bg."
                )
            wanted = [name for name in wanted if name not in lacking]
        return Setup(
            model=flags.model or settings.model,
            model_options=self._session.model_options(),
            tools=tools,
            wanted=wanted,
            read_only=flags.read_only or settings.read_only,
            mcp=self._chat.mcp,
            mcp_servers=settings.mcp_servers,
            answer_type=flags.kind and _type_named(flags.kind, shell.user_ns),
        )

    def _turn_id(self) -> str:
        return self._conversation.turns[-1].id

    def _reloads(self) -> bool:
        """An old recording holds what an edited module's earlier code gave."""
        return not (self._rerun and self._rerun.is_replaying_an_old_turn)

    def _refuse_what_cannot_work_in_background(self, view: CellView) -> None:
        """In the cell itself, where an error stops a Run All."""
        if self._flags.kind and not self._flags.out:
            raise TruffleError("With --bg, the cell has no value to hold --as. Add --out VAR.")
        if self._run.approve and view.publisher.has_a_user and not self._approval.can_be_seen:
            raise TruffleError(
                "A background agent can ask for your yes only through the companion, which this "
                "page lacks. Leave out --bg, or use --read-only in place of --ask."
            )
        if not self._setup.mcp_servers:
            choose_tools(self._setup.tools, self._setup.wanted)
        if not self._chat.record_replay:
            chosen_model(self._setup.model)

    async def brief_for_background(self, prompt: str) -> None:
        """Before `take`, since only the kernel's own thread may look at its variables."""
        notebook = await self._follow_page()
        self._conversation.turns = list(self._chat.conversation.turns)
        briefing = await self._briefing(prompt, notebook)
        self._background_lead = [*self._chat.notes, *briefing.parts, _TOLD_OF_BACKGROUND]

    # Taking the turn

    async def take(self, prompt: str) -> object:
        """The answer: text, or an instance of the ``--as`` type. `prompt` is `masked`."""
        setup, run = self._setup, self._run
        async with self._guarded(prompt), stoppable(run, self._emit):
            run.tools = await chosen_tools(setup, self._emit)
            notebook = None if self._flags.bg else await self._follow_page()
            async with self._replies(self._asked(prompt, notebook)) as (replier, emit):
                loop, guidance = await make_loop(setup, run, replier, self._conversation, emit)
                if guidance.notice and guidance != self._chat.guidance:
                    self._emit(Notice(guidance.notice))
                self._chat.guidance = guidance
                typed = run.typed_answer
                if notebook:
                    joining = self._in_conversation(prompt, notebook)
                else:
                    joining = self._beside_conversation(prompt)
                async with joining as lead:
                    text = await loop.answer(*lead, prompt, typed.instruction if typed else "")
                return typed.value if typed else text

    def _was_cut_short(self) -> bool:
        return self.scope.signal.aborted

    def _report(self, prompt: str, files_are_known: bool) -> None:
        stopped = self.scope.signal.aborted
        self.transcript.conclude(stopped=self._was_cut_short())
        for text in self._run.steering.close():
            self.note_unsent(text)
        super()._report(prompt, files_are_known)
        if stopped and not self._flags.bg:
            self._chat.note_stop(self.changes.files)
        if self._alarm:  # Last, so that it is next to the answer.
            self.transcript.raise_alarm(self._alarm)
        self._seconds = self.elapsed()
        self._chat.count(prompt, self._run.usage)

    @asynccontextmanager
    async def _in_conversation(
        self, prompt: str, notebook: Notebook
    ) -> AsyncIterator[Sequence[str | Image]]:
        """Yields what goes before the prompt. It counts as told only if the turn stays."""
        chat, conversation, notes = self._chat, self._conversation, list(self._chat.notes)
        chat.last_model = self._flags.model
        position = conversation.position_of(self.cell_id, notebook, self._session.log.deleted)
        dropped = conversation.replaced_by(prompt, self.cell_id, position)
        notices = []
        if dropped:
            chat.context.forget()
            for_model, for_user = _about_dropping(dropped, prompt)
            notes.append(for_model)
            notices.append(for_user)
        briefing = await self._briefing(prompt, notebook, *notices)
        chat.autosave.follow(chat.notebook.home(notebook), is_sure=not notebook.doubt)
        chat.autosave.is_batched = self._run.is_replayed
        try:
            with conversation.turn(prompt, self.cell_id, position) as turn:
                summarised = turn.compaction.summarised
                yield [*notes, *briefing.parts]
        finally:
            if turn in conversation.turns[-1:]:
                chat.undo.finish(self.changes, turn)
                # What the dropped turns did still stands, should this one be dropped too.
                turn.effects += [each for each in _effects(dropped) if each not in turn.effects]
                if not turn.is_set_aside:
                    chat.clear_notes()
                    briefing.mark_sent()
                elif done := one_line("; ".join(turn.effects), 1_500):
                    chat.tell_model(f"A turn left the conversation. What was done stays: {done}.")
                if turn.is_set_aside or turn.compaction.summarised != summarised:
                    chat.context.forget()
            elif dropped:
                self._emit(Notice("Nothing was replaced, since no reply came."))
            for warning in chat.autosave.checkpoint():
                self._emit(Notice(warning))

    @asynccontextmanager
    async def _beside_conversation(self, prompt: str) -> AsyncIterator[Sequence[str | Image]]:
        turn = self._conversation.begin(prompt)
        try:
            yield self._background_lead
        finally:
            self._chat.undo.finish(self.changes, turn)

    async def _follow_page(self) -> Notebook:
        notebook = await off_loop(partial(self._chat.notebook.reader(), self._run.signal))
        for line in self._chat.drop_deleted(notebook, self._session.log.deleted):
            self._emit(Notice(line))
        return notebook

    def _asked(self, prompt: str, notebook: Notebook | None) -> Asked:
        conversation, dropped = self._conversation, []
        if notebook:
            position = conversation.position_of(self.cell_id, notebook, self._session.log.deleted)
            dropped = conversation.replaced_by(prompt, self.cell_id, position)
        earlier = [turn for turn in conversation.turns if turn not in dropped]
        return Asked(prompt, self.cell_id, earlier, self._flags.bg)

    async def _briefing(self, prompt: str, notebook: Notebook, *notices: str) -> Briefing:
        level, seen = self._session.settings.context, self._conversation.seen
        briefing = await self._chat.context.briefing(prompt, notebook, level, self._run, seen)
        for notice in (*notices, *briefing.notices):
            self._emit(Notice(notice))
        return briefing

    # Where replies come from

    @asynccontextmanager
    async def _replies(self, asked: Asked) -> AsyncIterator[tuple[Replier, Emit]]:
        """The model or a recording, and the function that the loop's events must go to."""
        mode, run = self._chat.record_replay, self._run
        if mode and (turn := await mode.find(asked, run, self._emit)):
            async with self._replaying(mode, turn, asked) as replies:
                yield replies
            return
        try:
            model = chosen_model(self._setup.model)
        except TruffleError as error:
            if not (mode and mode.replays and mode.recording.turns):
                raise
            raise TruffleError(f"{mode.lack(asked)} {error}") from None
        recording = None
        if mode:
            self.transcript.add_caption(mode.recording.caption(model))
            written = WrittenFiles(run, self.changes.files)
            if rerun := self._rerun:
                rerun.begin_live_turn(has_page=self._session.pages.current() is not None)
            trace = rerun.trace if rerun else lambda turn: None
            recording = mode.recording_of(asked, model, run, self._emit, written.versions, trace)
        options = self._setup.model_options
        with recording or nullcontext(self._emit) as emit:
            async with open_model(model, run.limits, self._emit, **options) as replier:
                yield replier, emit

    @asynccontextmanager
    async def _replaying(
        self, mode: RecordReplay, turn: "RecordedTurn", asked: Asked
    ) -> AsyncIterator[tuple[Replier, Emit]]:
        self._replayed = mode.recording.file.name, turn.start.model
        self.transcript.add_caption(mode.recording.caption(turn.start.model))
        conversation = self._conversation
        edits = None
        if own := turn.end.files:
            others = [each.end.files for each in mode.recording.turns.values()]
            uses = self._rerun.first_uses if self._rerun else FirstUses()
            edits = LaterEdits(own, others, uses, self._run, self.changes.files, self._emit)
            await off_loop(edits.look)
        playing = mode.replaying(turn, asked, self._run, self._emit)
        async with playing as (replay, follow):
            before = conversation.turns[-1:]
            if edits:
                replay.changed_twice = edits.changed_twice
            try:
                with self._rerun.replaying(turn, replay) if self._rerun else nullcontext():
                    yield replay.replier, follow
            finally:
                if conversation.turns[-1:] != before:
                    conversation.turns[-1].saw_other_data = bool(replay.differences)
                    self._alarm = self._about_other_data(mode, replay.differences)

    def _about_other_data(self, mode: RecordReplay, differences: list[str]) -> str:
        """A later reply may quote an earlier turn's results, though its own are as recorded."""
        earlier = [turn.prompt for turn in self._conversation.turns if turn.saw_other_data]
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
            f"wrote may be wrong.{kept} {mode.way_to_ask_again}"
        )

    # What the view reads and sends

    @property
    def takes_messages(self) -> bool:
        return self._run.steering.is_open

    def steer(self, text: str) -> bool:
        text = self.masked(text).strip()
        return bool(text) and self._run.steering.send(text)

    def note_unsent(self, text: str) -> None:
        self._emit(not_sent(self.masked(text)))

    def hint(self) -> str:
        waiting = one_line(" · ".join(self._run.steering.waiting), 300)
        if waiting:
            return f"The agent gets this {self._when_it_reads}: {waiting}"
        if self.job:
            return f"%truffle stop {self.job.name} ends this job, and so does a kernel restart."
        return ""

    def elapsed(self) -> float:
        return self._seconds or super().elapsed()

    def summary(self) -> str:
        return "The agent was stopped." if self.scope.signal.aborted else "The agent has finished."

    def details(self) -> str:
        if self._replayed:
            return "replaying {} ({})".format(*self._replayed)
        return str(self._run.usage) if self._run.usage.requests else ""

    def metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {"usage": asdict(self._run.usage)}
        if self._replayed:
            metadata["replayed"] = self._replayed[1]
        if self.job:
            metadata["job"] = self.job.name
        return metadata


def _users_tools(names: dict[str, Any]) -> dict[str, AnyTool]:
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


def _about_dropping(dropped: list[Turn], prompt: str) -> tuple[str, str]:
    """For the model, and for the user."""
    effects = one_line("; ".join(_effects(dropped)), 1_500)
    stays = f" What was done stays: {effects}." if effects else ""
    later = f" and drops {plural(len(dropped) - 1, 'later turn')}" if len(dropped) > 1 else ""
    did = "is running this request again" if dropped[0].prompt == prompt else "changed a request"
    return (
        f"The user {did}, so {plural(len(dropped), 'turn')} left the "
        f"conversation. Variables and files were not rewound.{stays}",
        f"This replaces the cell's earlier turn{later}; %truffle restore undoes that.{stays}",
    )


def _effects(turns: list[Turn]) -> list[str]:
    return list(dict.fromkeys(effect for turn in turns for effect in turn.effects))
