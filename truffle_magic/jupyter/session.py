"""What lasts from cell to cell."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.jupyter.notebook.watch import Watch
from truffle_magic.jupyter.settings import Truffle

if TYPE_CHECKING:
    from truffle_magic.jupyter.notebook.chat import Chat


class Session:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self.shell: Final = shell
        self.settings: Final = settings
        self.watch: Final = Watch()
        self.listed_models: Final[dict[str, list[str]]] = {}
        """For Tab: by provider, what ``%truffle models`` last found."""
        self.listed_tools: list[str] = []
        """For Tab: the MCP tools that ``%truffle doctor`` last found."""
        self.unheard_updates: Final[dict[str, dict[str, Any]]] = {}
        """By display id: the latest update of each job's view, which a runner may have dropped."""
        self._show_last_cell: Callable[[], object] | None = None
        self._held: ExitStack | None = None

    @cached_property
    def chat(self) -> Chat:
        """Made on first use, so that a shell cell pays for none of it."""
        from truffle_magic.jupyter.notebook.chat import Chat

        return Chat(self.shell, self.settings, self.watch)

    def stay_ready(self) -> None:
        """Keep the thread that hears of interrupts, so that later cells need not start it."""
        from truffle_magic.stop.listener import listening

        if self._held is None:
            self._held = ExitStack()
            self._held.enter_context(listening())

    @property
    def awaits_cells(self) -> bool:
        """False after ``%autoawait trio`` or ``%autoawait off``."""
        runner, _ = self.shell.loop_runner_map["asyncio"]
        return bool(self.shell.autoawait) and self.shell.loop_runner is runner

    def note_cell(self, show_again: Callable[[], object]) -> None:
        self._show_last_cell = show_again

    def show_last_cell(self) -> bool:
        """False if none has run."""
        if self._show_last_cell:
            self._show_last_cell()
        return bool(self._show_last_cell)

    def close(self) -> None:
        """Jobs run on: reloading the extension must not cost anyone a training run."""
        if "chat" in vars(self):
            self.chat.mcp.close()
            self.chat.undo.close()
            self.chat.guards.close()
        if self._held:
            self._held.close()
