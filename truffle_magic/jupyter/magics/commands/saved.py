"""Subcommands that bring back a conversation, or part of one."""

import os
import time
from typing import TYPE_CHECKING

from truffle_magic.agent.conversation import Conversation
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.offload import off_loop
from truffle_magic.core.text import one_line, plural
from truffle_magic.jupyter.magics.blocking import run_stoppably
from truffle_magic.jupyter.notebook.saving import notebook_of
from truffle_magic.jupyter.session import Session
from truffle_magic.store.lines import LinesFile
from truffle_magic.store.saved import all_saved, file_named, folder

if TYPE_CHECKING:
    from truffle_magic.store.journal import Journal

_RESUMED = (
    "This conversation was resumed after a restart of the kernel. "
    "The variables from before are gone, unless they are listed again. Files are as they were."
)
_RESTORED = (
    "The user went back to an earlier state of this conversation. "
    "Variables and files were not rewound, and may have changed since."
)


def resume(session: Session, name: str | None) -> str:
    if session.chat.saving.resumed and not name:
        return f"Already resumed {_described(session)}. To take another, give its ID."
    files = [file_named(each) for each in ([name] if name else _of_this_notebook(session))]
    journal, conversation, warnings = run_stoppably(lambda _: off_loop(lambda: _first_whole(files)))
    session.chat.switch_to(conversation, journal)
    session.chat.tell_model(_RESUMED)
    done = f"Resumed {_described(session)}. No tool was run, so its variables are not back."
    return "\n".join([done, *warnings])


def restore(session: Session) -> str:
    if not session.chat.conversation.former:
        raise TruffleError("No turn has been dropped, so there is none to restore.")
    session.chat.conversation.restore()
    session.chat.context.forget()
    session.chat.tell_model(_RESTORED)
    done = f"Restored {_described(session)}. Run this again for the next older state."
    return "\n".join([done, *session.chat.saving.checkpoint()])


def saved(session: Session, delete: str | None) -> str:
    if delete is not None:
        return _delete([s.id for s in all_saved()] if delete == "all" else [delete])
    rows = [
        f"{each.id}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(each.modified))}  "
        f"{one_line(each.notebook, 200)}  {one_line(each.first_prompt, 50)}"
        for each in all_saved()
    ]
    return "\n".join([*rows, f"{plural(len(rows), 'conversation')} in {folder()}"])


def _first_whole(files: list[LinesFile]) -> tuple["Journal", Conversation, list[str]]:
    from truffle_magic.store.journal import Journal  # Slow, as pydantic-ai is.

    for journal in map(Journal, files):
        conversation, warnings = journal.load()
        if conversation.turns:
            return journal, conversation, warnings
    raise TruffleError(f"{files[0].name} holds no whole turn. Run %truffle saved for others.")


def _delete(names: list[str]) -> str:
    for name in names:
        try:
            os.unlink(file_named(name).path)
        except OSError as error:
            raise TruffleError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    return f"Deleted {plural(len(names), 'saved conversation')}."


def _of_this_notebook(session: Session) -> list[str]:
    """The latest first, without the one under way."""
    notebook = notebook_of(session.shell)
    ours = [each.id for each in all_saved() if each.notebook == notebook and each.first_prompt]
    current = session.chat.saving.journal and session.chat.saving.journal.file.name
    if earlier := [name for name in ours if name != current]:
        return earlier
    cause = "only the one under way" if ours else "no saved conversation"
    raise TruffleError(f"This notebook has {cause}. Run %truffle saved to see those of others.")


def _described(session: Session) -> str:
    turns = session.chat.conversation.turns
    last = f", up to {one_line(turns[-1].prompt, 60)!r}" if turns else ""
    return plural(len(turns), "turn") + last
