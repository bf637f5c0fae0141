"""The kernel's conversation, and each turn's place in the notebook."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Final

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.agent.guidance import Guidance
from truffle_magic.agent.run import Run
from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image
from truffle_magic.core.text import one_line, plural
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.context import Context
from truffle_magic.jupyter.notebook.guards import Guards
from truffle_magic.jupyter.notebook.identity import home_of
from truffle_magic.jupyter.notebook.picture import Picture
from truffle_magic.jupyter.notebook.place import place_of
from truffle_magic.jupyter.notebook.saving import Saving
from truffle_magic.jupyter.notebook.tape import Tape
from truffle_magic.jupyter.notebook.undo import UndoStack
from truffle_magic.jupyter.notebook.watch import Watch
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.models.usage import Usage
from truffle_magic.store.home import Home
from truffle_magic.tools.mcp.servers import McpServers
from truffle_magic.undo.files import Files

if TYPE_CHECKING:
    from truffle_magic.store.journal import Journal


class Chat:
    """Others read its attributes, and change them only through its methods."""

    def __init__(self, shell: InteractiveShell, settings: Truffle, watch: Watch) -> None:
        self._shell, self._settings, self._watch = shell, settings, watch
        self.picture: Final = Picture(shell, watch)
        self.context: Final = Context(shell, self.picture)
        self.mcp: Final = McpServers()
        self.tape: Tape | None = None
        self.undo: Final = UndoStack(shell, settings)
        self.guards: Final = Guards(shell, settings)
        self.last_model: object = None
        self.spent: Sequence[tuple[str, Usage]] = ()
        self.reset_here: Final[set[str]] = set()
        """The ids of the saved conversations that this kernel has reset."""
        self.switch_to(Conversation())

    def reset(self) -> None:
        self.saving.note_reset()
        if self.saving.journal:
            self.reset_here.add(self.saving.journal.file.name)
        self.switch_to(Conversation())
        self.undo.clear()

    def switch_to(
        self, conversation: Conversation, journal: Journal | None = None, home: Home | None = None
    ) -> None:
        self.conversation = conversation
        self.saving = Saving(self._shell, self._settings, conversation, journal, home)
        self._notes: list[str] = []
        self._stopped: Files | None = None
        self._guidance: Guidance | None = None
        self.context.forget()

    def use_tape(self, tape: Tape | None) -> None:
        self.tape = tape

    def tell_model(self, note: str) -> None:
        """With the next prompt."""
        self._notes.append(note)

    @property
    def notes(self) -> Sequence[str]:
        if self._stopped and (files := self._stopped.summary()):
            return [f"Before the stop, you {'; '.join(files)}.", *self._notes]
        return self._notes

    def note_stop(self, files: Files) -> None:
        """A stop does not wait for the list of files, so it is read with the next prompt."""
        self._stopped = files

    def count(self, label: str, usage: Usage) -> None:
        if usage.requests:
            self.spent = [*self.spent, (one_line(label, 40), usage)]

    def is_news(self, guidance: Guidance) -> bool:
        before, self._guidance = self._guidance, guidance
        return guidance != before

    @asynccontextmanager
    async def turn(
        self,
        prompt: str,
        cell_id: str | None,
        model: object,
        run: Run,
        changes: Changes,
        emit: Emit,
    ) -> AsyncIterator[list[str | Image]]:
        """Yields what goes before the prompt. It counts as told only if the turn stays."""
        conversation, notes, notices = self.conversation, list(self.notes), []
        self.last_model = model
        notebook = await off_loop(partial(self.picture.viewer(), run.signal))
        place = place_of(cell_id, notebook, conversation.cells, self._watch.deleted)
        if dropped := conversation.replaced_by(prompt, cell_id, place):
            self.context.forget()
            told, shown = _about_dropping(dropped, prompt)
            notes, notices = [*notes, told], [shown]
        level = self._settings.context
        briefing = await self.context.briefing(prompt, notebook, level, run, conversation.seen)
        for notice in [*notices, *briefing.notices]:
            emit(Notice(notice))
        self.saving.follow(home_of(self._shell, self._watch, notebook), is_sure=not notebook.doubt)
        self.saving.is_batched = run.is_replayed
        try:
            with conversation.turn(prompt, cell_id, place) as turn:
                summarised = turn.compaction.summarised
                yield [*notes, *briefing.parts]
        finally:
            if turn in conversation.turns[-1:]:
                self.undo.finish(changes, turn)
                # What the dropped turns did still stands, should this one be dropped too.
                turn.effects += [each for each in _effects(dropped) if each not in turn.effects]
                self._notes, self._stopped = [], None
                briefing.mark_sent()
                if turn.compaction.summarised != summarised:
                    self.context.forget()
            elif dropped:
                emit(Notice("Nothing was replaced, since no reply came."))
            for warning in self.saving.checkpoint():
                emit(Notice(warning))


def _about_dropping(dropped: list[Turn], prompt: str) -> tuple[str, str]:
    """For the model, and for the user."""
    effects = one_line("; ".join(_effects(dropped)), 1_500)
    stays = f" What was done stays: {effects}." * bool(effects)
    later = f" and drops {plural(len(dropped) - 1, 'later turn')}" * (len(dropped) > 1)
    did = "is running this request again" if dropped[0].prompt == prompt else "changed a request"
    return (
        f"The user {did}, so {plural(len(dropped), 'turn')} left the "
        f"conversation. Variables and files were not rewound.{stays}",
        f"This replaces the cell's earlier turn{later}; %truffle restore undoes that.{stays}",
    )


def _effects(turns: list[Turn]) -> list[str]:
    return list(dict.fromkeys(effect for turn in turns for effect in turn.effects))
