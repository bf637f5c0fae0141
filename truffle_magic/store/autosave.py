"""Keeps a conversation saved, under the name of its notebook."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from truffle_magic.agent.conversation import Conversation
from truffle_magic.store.home import Home, write_home
from truffle_magic.store.saved import home_file, new_file

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage

    from truffle_magic.store.journal import Journal


class Autosave:
    """Follows one conversation. Its file is made with the first message."""

    def __init__(
        self,
        conversation: Conversation,
        home: Home,
        is_on: Callable[[], bool],
        journal: Journal | None = None,
    ) -> None:
        self._conversation, self._is_on = conversation, is_on
        self.journal = journal
        self.is_batched = False
        """The turn is saved in one go at its end, which will do for one that can be replayed."""
        self._home = home
        self._elsewhere: dict[str, Journal | None] = {}
        """Those of other notebooks that have used this kernel, by their paths."""
        conversation.on_message = self._add_message

    def follow(self, here: Home, *, is_sure: bool) -> None:
        """A renamed notebook takes the file along. A copy gets its own, and leaves the original's.

        Unless the path `is_sure`, it may be a name that the notebook has since given up.
        """
        home, former = self._home, self._home.former
        if os.path.exists(here.notebook) and not os.path.exists(home.notebook):
            former |= {home.notebook}
        elif self.journal and not home.is_at(here.notebook):
            if is_sure:
                self._elsewhere[home.notebook], former = self.journal, frozenset()
                self.journal = self._elsewhere.pop(here.notebook, None)
            else:
                here = replace(here, notebook=home.notebook)
        cells, asked = here.cells | home.cells, here.asked | home.asked
        self._home = replace(here, cells=cells, asked=asked, former=former)
        self._note_home()

    def note_reset(self) -> None:
        self._home = replace(self._home, reset=True)
        self._note_home()

    def checkpoint(self) -> list[str]:
        """Returns a warning if the conversation could not be saved."""
        if not (self._is_on() and (self.journal or self._conversation.turns)):
            return []
        journal = self._open()
        journal.checkpoint(self._conversation)
        if journal.fault:
            return [f"The conversation is not saved for %truffle resume. {journal.fault}"]
        return []

    def _add_message(self, message: ModelMessage) -> None:
        if self._is_on() and not self.is_batched:
            self._open().add_message(self._conversation, message)

    def _open(self) -> Journal:
        """New lines mean nothing without the earlier ones, so a deleted file is begun afresh."""
        if self.journal is None or self.journal.is_gone:
            from truffle_magic.store.journal import Journal

            self.journal = Journal(new_file(self._home.notebook))
            self._note_home()
        return self.journal

    def _note_home(self) -> None:
        if self.journal and self._is_on():
            write_home(home_file(self.journal.file.name), replace(self._home, used=time.time()))
