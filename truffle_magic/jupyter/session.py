"""What lasts from cell to cell."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.jupyter.record import KernelRecord
from truffle_magic.jupyter.runner import Runner
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.notebook.executions import ExecutionLog

if TYPE_CHECKING:
    from truffle_magic.jupyter.chat import Chat
    from truffle_magic.jupyter.companion.page import Pages


class Session:
    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self.shell: Final = shell
        self.settings: Final = settings
        self.log: Final = ExecutionLog()
        self.record: Final = KernelRecord(shell)
        self.listed_models: Final[dict[str, list[str]]] = {}
        """For Tab: by provider, what ``%truffle models`` last found."""
        self.listed_tools: list[str] = []
        """For Tab: the MCP tools that ``%truffle doctor`` last found."""
        self._learnt_of_models: dict[object, Any] = {}
        self.runner: Final = Runner(shell, settings)
        self._show_last_cell: Callable[[], object] | None = None
        self.cleanup: Final = ExitStack()
        """Takes out all that the extension has put into IPython and the kernel."""
        self._pages: Pages | None = None
        self._lock = threading.Lock()

    @cached_property
    def chat(self) -> Chat:
        """Made on first use, so that a shell cell pays for none of it."""
        from truffle_magic.jupyter.chat import Chat

        chat = Chat(self.shell, self.settings, self.log, self.pages, self.record)
        self.cleanup.callback(chat.close)
        return chat

    @property
    def pages(self) -> Pages:
        """Made on first use too, which may be on the control thread."""
        from truffle_magic.jupyter.companion.page import Pages

        with self._lock:
            self._pages = self._pages or Pages(self.shell)
            return self._pages

    @property
    def awaits_cells(self) -> bool:
        """False after ``%autoawait trio`` or ``%autoawait off``."""
        runner, _ = self.shell.loop_runner_map["asyncio"]
        return bool(self.shell.autoawait) and self.shell.loop_runner is runner

    def notebook_path(self) -> str:
        """Empty if it is not known."""
        page = self.pages.current()
        return page.path if page else self.chat.notebook.path

    def model_options(self) -> dict[str, Any]:
        return {**self.settings.model_options(), "learnt": self._learnt_of_models}

    def note_cell(self, show_again: Callable[[], object]) -> None:
        self._show_last_cell = show_again

    def show_last_cell(self) -> bool:
        """False if none has run."""
        if self._show_last_cell:
            self._show_last_cell()
        return bool(self._show_last_cell)

    def close(self) -> None:
        """Jobs run on: reloading the extension must not cost anyone a training run."""
        self.cleanup.close()
        if local := sys.modules.get("truffle_magic.models.local.slot"):
            local.SLOT.unload_if_unused()
