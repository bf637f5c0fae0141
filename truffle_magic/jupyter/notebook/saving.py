"""Keeps this kernel's conversation saved, under the name of its notebook."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.conversation import Conversation
from truffle_magic.jupyter.settings import Truffle

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage

    from truffle_magic.store.journal import Journal


class Saving:
    """Follows one conversation. Its file is made with the first message."""

    def __init__(
        self,
        shell: InteractiveShell,
        settings: Truffle,
        conversation: Conversation,
        journal: Journal | None = None,
    ) -> None:
        self._shell, self._settings, self._conversation = shell, settings, conversation
        self.journal = journal
        self.resumed = journal is not None
        conversation.on_message = self._add_message

    def checkpoint(self) -> list[str]:
        """Returns a warning if the conversation could not be saved."""
        if not (self.journal and self._settings.save_conversations):
            return []
        self._open().checkpoint(self._conversation)
        fault = self.journal.fault
        return [f"The conversation is not saved for %truffle resume. {fault}"] * bool(fault)

    def _add_message(self, message: ModelMessage) -> None:
        if self._settings.save_conversations:
            self._open().add_message(self._conversation, message)

    def _open(self) -> Journal:
        """New lines mean nothing without the earlier ones, so a deleted file is begun afresh."""
        if self.journal is None or not os.path.exists(self.journal.file.path):
            from truffle_magic.store.journal import Journal
            from truffle_magic.store.saved import new_file

            self.journal = Journal(new_file(notebook_of(self._shell)))
        return self.journal


def notebook_of(shell: InteractiveShell) -> str:
    """Its path, where the front end tells it, and otherwise the folder that the kernel began in."""
    told = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    return os.path.join(shell.starting_dir, told if isinstance(told, str) else "")
