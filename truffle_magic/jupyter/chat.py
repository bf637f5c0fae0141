"""What lasts from one ``%%agent`` cell to the next."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Final, Protocol

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.instructions import Guidance
from truffle_magic.core.text import one_line, plural
from truffle_magic.jupyter.companion.page import Pages
from truffle_magic.jupyter.context import Context
from truffle_magic.jupyter.live_notebook import LiveNotebook
from truffle_magic.jupyter.modules import Modules
from truffle_magic.jupyter.record import KernelRecord
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.undo.stack import UndoStack
from truffle_magic.models.usage import Usage
from truffle_magic.notebook.cells import Notebook
from truffle_magic.notebook.executions import ExecutionLog
from truffle_magic.notebook.seen import SeenCells
from truffle_magic.store.autosave import Autosave
from truffle_magic.store.home import Home
from truffle_magic.store.record_replay import RecordReplay
from truffle_magic.tools.mcp.servers import McpServers
from truffle_magic.undo.files import Files
from truffle_magic.undo.guard import Memory

if TYPE_CHECKING:
    from truffle_magic.bridge.acp.client import AcpClient
    from truffle_magic.jupyter.rerun import Rerun
    from truffle_magic.jupyter.views.origin import Origin
    from truffle_magic.store.journal import Journal


class Sharing(Protocol):
    async def take_turn(self, origin: Origin) -> None: ...

    def close(self) -> None: ...


class Chat:
    def __init__(
        self,
        shell: InteractiveShell,
        settings: Truffle,
        log: ExecutionLog,
        pages: Pages,
        record: KernelRecord,
    ) -> None:
        self._settings = settings
        self.notebook: Final = LiveNotebook(shell, log, pages)
        self.seen_cells: Final = SeenCells()
        self.context: Final = Context(shell, self.notebook, self.seen_cells)
        self.mcp: Final = McpServers()
        self.acp_clients: Final[dict[str, AcpClient]] = {}
        """By name, the other agents that have taken a turn."""
        self.share: Sharing | None = None
        self.undo: Final = UndoStack(shell, settings, record)
        self.modules: Final = Modules(shell.user_ns)
        self.guard_memory: Final = Memory()
        self.record_replay: RecordReplay | None = None
        self.rerun: Rerun | None = None
        self.is_recording_off = False
        """The user has said so, whatever line the notebook holds."""
        self.offered_changes: Final[set[str]] = set()
        """The recorded changes to cells that the user has been offered."""
        self.last_model: object = None
        self.spent: Sequence[tuple[str, Usage]] = ()
        self.reset_here: Final[set[str]] = set()
        """The ids of the saved conversations that this kernel has reset."""
        self.is_busy = False
        """A turn holds the kernel."""
        self._latest_request: str | None = None
        self._its_turns = 0
        self._notes: list[str] = []
        self._stopped: Files | None = None
        self.switch_to(Conversation())

    def reset(self) -> None:
        self.autosave.note_reset()
        if self.autosave.journal:
            self.reset_here.add(self.autosave.journal.file.name)
        self.switch_to(Conversation())
        self.undo.clear()
        self._close_acp_clients()

    def close(self) -> None:
        self.mcp.close()
        self.undo.close()
        self.end_rerun()
        self.end_sharing()
        self._close_acp_clients()

    def end_sharing(self) -> None:
        if self.share:
            self.share.close()
        self.share = None

    def _close_acp_clients(self) -> None:
        while self.acp_clients:
            self.acp_clients.popitem()[1].close()

    def end_rerun(self) -> None:
        if self.rerun:
            self.rerun.close()
        self.rerun = None

    def switch_to(
        self, conversation: Conversation, journal: Journal | None = None, home: Home | None = None
    ) -> None:
        """One that is resumed comes with its `home`."""
        self.conversation, self.is_resumed = conversation, home is not None
        home = home or Home(self.notebook.path)
        self.autosave = Autosave(
            conversation, home, lambda: self._settings.save_conversations, journal
        )
        self.carried: dict[Any, tuple[object, object]] = {}
        """The context variables that the agent's Python has set."""
        self.guidance: Guidance | None = None
        """What the user was last told that the model gets."""
        self.clear_notes()
        self.context.forget()

    def drop_deleted(self, notebook: Notebook, deleted: Collection[str]) -> list[str]:
        """The turns of deleted cells leave the conversation. Returns lines for the user."""
        self.conversation.find_saved_cells(notebook)
        if not (dropped := self.conversation.drop_deleted(notebook, deleted)):
            return []
        effects = "; ".join(dict.fromkeys(each for turn in dropped for each in turn.effects))
        stays = f" What was done stays: {one_line(effects, 1_500)}." if effects else ""
        left = f"{plural(len(dropped), 'turn')} of a deleted cell left the conversation"
        self.context.forget()
        self.tell_model(f"{left}. Variables and files were not rewound.{stays}")
        return [f"{left}; %truffle restore undoes that.{stays}", *self.autosave.checkpoint()]

    def tell_model(self, note: str) -> None:
        """With the next prompt."""
        self._notes.append(note)

    def note_stop(self, files: Files) -> None:
        """A stop does not wait for the list of files, so it is read with the next prompt."""
        self._stopped = files

    @property
    def notes(self) -> Sequence[str]:
        if self._stopped and (files := self._stopped.summary()):
            return [f"Before the stop, you {'; '.join(files)}.", *self._notes]
        return self._notes

    def clear_notes(self) -> None:
        self._notes, self._stopped = [], None

    def count(self, label: str, usage: Usage) -> None:
        if usage.requests:
            self.spent = [*self.spent, (one_line(label, 40), usage)]

    @contextmanager
    def busy(self) -> Iterator[None]:
        before, self.is_busy = self.is_busy, True
        try:
            yield
        finally:
            self.is_busy = before

    def count_turn(self, request_id: str | None) -> int:
        """Returns how many turns the request has taken before."""
        earlier = self._its_turns if request_id == self._latest_request else 0
        self._latest_request, self._its_turns = request_id, earlier + 1
        return earlier
