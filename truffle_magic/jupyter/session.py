"""What lasts from cell to cell."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.conversation import Conversation
from truffle_magic.core.text import one_line
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.saving import Saving
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.stop.interrupts import Interrupts

if TYPE_CHECKING:
    from truffle_magic.agent.guidance import Guidance
    from truffle_magic.jupyter.notebook.changes import Changes
    from truffle_magic.jupyter.notebook.context import Context
    from truffle_magic.jupyter.replies import Tape
    from truffle_magic.models.usage import Usage
    from truffle_magic.store.journal import Journal
    from truffle_magic.tools.mcp.servers import McpServers


class Session:
    """Its parts are made on first use, so that a shell cell pays for none of them."""

    def __init__(self, shell: InteractiveShell, settings: Truffle) -> None:
        self.shell = shell
        self.settings = settings
        self.conversation = Conversation()
        self.saving = Saving(shell, settings, self.conversation)
        self.notes: list[str] = []
        """What the model is told with the next prompt."""
        self.guidance_shown: Guidance | None = None
        self.tape: Tape | None = None
        self.last_changes: Changes | None = None
        self.last_model: str | None = None
        """The latest cell's ``-m``."""
        self.spent: list[tuple[str, Usage]] = []
        self.show_last_cell: Callable[[], object] | None = None
        self._cleanup = ExitStack()

    @cached_property
    def context(self) -> Context:
        from truffle_magic.jupyter.notebook.context import Context

        return Context(self.shell)

    @cached_property
    def mcp(self) -> McpServers:
        from truffle_magic.tools.mcp.servers import McpServers

        servers = McpServers()
        self._cleanup.callback(servers.close)
        return servers

    @property
    def model_options(self) -> dict[str, Any]:
        """The keywords for `open_model`."""
        names = ["context_window", "allowed_endpoints"]
        names += ["local_threads", "local_gpu", "local_idle_seconds"]
        options = {name: getattr(self.settings, name) for name in names}
        return {**options, "settings": self.settings.model_settings}

    def switch_to(self, conversation: Conversation, journal: Journal | None = None) -> None:
        self.conversation, self.notes, self.guidance_shown = conversation, [], None
        self.saving = Saving(self.shell, self.settings, conversation, journal)
        self.context.forget()

    def count(self, label: str, usage: Usage) -> None:
        if usage.requests:
            self.spent.append((one_line(label, 40), usage))

    def new_cell(self, interrupts: Interrupts | None = None) -> Cell:
        return Cell(self.shell, interrupts or Interrupts())

    def close(self) -> None:
        """Jobs run on: reloading the extension must not cost anyone a training run."""
        self._cleanup.close()
