"""Subcommands that bring back a conversation, or part of one."""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from truffle_magic.agent.conversation import Conversation
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_path, real_working_folder
from truffle_magic.core.text import one_line, plural
from truffle_magic.jupyter.chat import Chat
from truffle_magic.jupyter.magics.blocking import call_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.notebook.cells import Notebook
from truffle_magic.store.home import Home
from truffle_magic.store.identity import (
    conversations_of,
    cut_to_the_copy,
    is_own,
    same_kernel,
    with_saved_cells,
)
from truffle_magic.store.saved import Saved, all_saved, described, file_named, folder, home_file
from truffle_magic.undo.fence import project_of
from truffle_magic.undo.files import stored_records

if TYPE_CHECKING:
    from truffle_magic.store.journal import Journal

_RESUMED = (
    "This conversation was resumed after a restart of the kernel. "
    "The variables from before are gone, unless they are listed again. Files are as they were. "
    "Kept jobs have run on, and all other jobs have ended."
)
_RESTORED = (
    "The user went back to an earlier state of this conversation. "
    "Variables and files were not rewound, and may have changed since."
)


class _NothingToResume(TruffleError):
    """No fault where the line names no ID: it may sit in a set-up cell that Run All has to pass."""


@dataclass(frozen=True)
class _Opened:
    home: Home
    journal: "Journal"
    conversation: Conversation
    warnings: list[str]


def resume(session: Session, name: str | None) -> str:
    chat = session.chat
    if chat.is_resumed and not name:
        return f"Already resumed {_described(session)}. To take another, give its ID."
    look, set_aside, its_journal = chat.notebook.reader(), chat.conversation, chat.autosave.journal

    def find(signal: AbortSignal) -> tuple[Home, _Opened]:
        notebook = look(signal)
        here = replace(chat.notebook.home(notebook), asked=frozenset())
        here = with_saved_cells(here) if notebook.doubt else here
        opened = _named(name) if name else _of_this_notebook(chat, here, notebook)
        if is_own(opened.home, here) and _is_newer(notebook, opened.home):
            opened.conversation.placed = dict.fromkeys(opened.home.cells, notebook.path)
        return here, opened

    try:
        here, found = call_stoppably(find)
    except _NothingToResume as nothing:
        return str(nothing)
    unsaved = found.home.asked if same_kernel(found.home, here) else frozenset()
    asked = (here.cells | unsaved) & {turn.cell_id for turn in found.conversation.turns}
    only_a_namesake = found.home.is_at(here.notebook) and not is_own(found.home, here)
    home = replace(found.home, cells=frozenset(), asked=asked)
    chat.switch_to(found.conversation, None if only_a_namesake else found.journal, home)
    chat.autosave.follow(here, is_sure=True)
    chat.tell_model(_RESUMED)
    lines = [f"Resumed {_described(session)}. No tool was run, so its variables are not back."]
    lines += _recall_files(chat)
    if chat.autosave.journal is not found.journal:
        lines += chat.autosave.checkpoint()
        lines.append(f"This is a copy of the conversation of {one_line(found.home.notebook, 200)}.")
    its_name = its_journal and not its_journal.is_gone and its_journal.file.name
    if set_aside.turns and its_name != found.journal.file.name:
        way_back = f"resume {its_name}"
        if not (its_name and session.settings.save_conversations):
            found.conversation.branches.append(set_aside.turns)
            way_back = "restore"
        count = plural(len(set_aside.turns), "turn")
        lines.append(f"Set aside the {count} under way. To go back, run %truffle {way_back}")
    return "\n".join([*lines, *found.warnings])


def _is_newer(notebook: Notebook, home: Home) -> bool:
    """Then a cell that it lacks was deleted, and is not just unsaved."""
    try:
        return not notebook.doubt or os.path.getmtime(notebook.path or "") > home.used
    except OSError:
        return False


def _recall_files(chat: Chat) -> list[str]:
    """For undo, and so that `write` knows which files have changed since the model saw them."""
    from truffle_magic.agent.history import files_seen

    conversation, warnings = chat.conversation, []
    for path, when in files_seen(conversation.messages):
        conversation.seen.note(real_path(os.path.expanduser(path)), at=when)
    turns = {
        turn.id: turn for each in (*conversation.branches, conversation.turns) for turn in each
    }
    for turn_id, record in stored_records(project_of(real_working_folder())):
        if turn := turns.get(turn_id):
            try:
                record.read()
            except ValueError as error:
                warnings.append(f"Undo cannot reach {one_line(turn.prompt, 60)!r}: {error}.")
            else:
                chat.undo.recall(record, turn)
    return warnings


def restore(session: Session) -> str:
    if not session.chat.conversation.branches:
        raise TruffleError("No turn has been dropped, so there is none to restore.")
    session.chat.conversation.restore()
    session.chat.context.forget()
    session.chat.tell_model(_RESTORED)
    done = f"Restored {_described(session)}. Run this again for the next older state."
    return "\n".join([done, *session.chat.autosave.checkpoint()])


def saved(session: Session, delete: str | None) -> str:
    if delete is not None:
        return _delete([s.id for s in all_saved()] if delete == "all" else [delete])
    rows = [
        f"{each.id}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(each.modified))}  "
        f"{one_line(each.home.notebook, 200)}  {one_line(each.first_prompt, 50)}"
        for each in all_saved()
    ]
    return "\n".join([*rows, f"{plural(len(rows), 'conversation')} in {folder()}"])


def _opened(each: Saved) -> _Opened:
    from truffle_magic.store.journal import Journal  # Slow, as pydantic-ai is.

    journal = Journal(file_named(each.id))
    return _Opened(each.home, journal, *journal.load())


def _named(name: str) -> _Opened:
    opened = _opened(described(Path(file_named(name).path)))
    if not opened.conversation.turns:
        raise TruffleError(f"{name} holds no whole turn. Run %truffle saved for others.")
    return opened


def _of_this_notebook(chat: Chat, here: Home, notebook: Notebook) -> _Opened:
    """The latest, other than the one under way."""
    current = chat.autosave.journal and chat.autosave.journal.file.name
    others = [each for each in all_saved() if each.first_prompt and each.id != current]
    found = conversations_of(here, others)
    for each in found.conversations:
        if each.home.reset and each.id not in chat.reset_here:
            raise _NothingToResume(
                "This notebook's conversation was reset, so it starts afresh. "
                f"To have it back, run %truffle resume {each.id}"
            )
        opened = _opened(each)
        if opened.conversation.turns:
            if found.is_copy:
                cut_to_the_copy(opened.conversation, notebook)
            return opened
    cause = "only the conversation under way" if current else "no saved conversation"
    way_out = "Run %truffle saved to see those of others."
    for each in others:
        if each.home.is_at(here.notebook) and each not in found.conversations:
            way_out = f"For that of an earlier notebook of this name, run %truffle resume {each.id}"
            break
    raise _NothingToResume(f"This notebook has {cause}. {way_out}")


def _delete(names: list[str]) -> str:
    for name in names:
        try:
            os.unlink(file_named(name).path)
            home_file(name).unlink(missing_ok=True)
        except OSError as error:
            raise TruffleError(f"Cannot delete {error.filename}: {error.strerror}.") from None
    return f"Deleted {plural(len(names), 'saved conversation')}."


def _described(session: Session) -> str:
    turns = session.chat.conversation.turns
    last = f", up to {one_line(turns[-1].prompt, 60)!r}" if turns else ""
    return plural(len(turns), "turn") + last
