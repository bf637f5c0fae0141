"""Subcommands that show the agent's work, take it back, and take that back in turn."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.core.filesystem import real_working_folder
from truffle_magic.core.text import one_line
from truffle_magic.jobs.tool import still_running
from truffle_magic.jupyter.magics.blocking import call_stoppably
from truffle_magic.jupyter.session import Session
from truffle_magic.jupyter.undo.changes import Changes
from truffle_magic.notebook.record import Execution
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope
from truffle_magic.undo.fence import project_of
from truffle_magic.undo.files import Files, stored_records
from truffle_magic.undo.review import review
from truffle_magic.undo.snapshots.store import Record
from truffle_magic.undo.turn import Target
from truffle_magic.undo.variables import Change


def undo(session: Session, name: list[str]) -> str:
    chat = session.chat
    _look_up_files(session, " ".join(name))
    # A press in the middle would leave the turn half undone.
    with interruptible(Scope()), chat.undo.history() as history:
        target = history.find(" ".join(name)) if name else None
        if not (changes := history.latest(target)):
            if history.has_forgotten:
                return "There is nothing to undo. Older turns were forgotten, to save memory."
            return f"There is nothing to undo.{_way_to_earlier_turns(session)}"
        summary = changes.summary()
        outcome, undone = history.undo(changes, target)
        execution = Execution("undo", turn=changes.id, files=list(outcome.paths))
        for each, inverse in undone.variables.changes.items():
            execution.restored[each] = _how(inverse)
        if not target:
            execution.facts = {"whole"} if changes.variables.stands() else {"whole", "clean"}
        _note(session, changes, execution)
    if chat.rerun and changes.turn:
        chat.rerun.note_undo(changes.turn.prompt, name)
    if changes.turn and not (target or outcome.left):
        changes.turn.effects = [each for each in changes.turn.effects if each not in summary]
    chat.conversation.seen.forget(outcome.paths)
    chat.undo.note_restored(outcome.paths)
    lines = [*outcome.lines(), *chat.modules.reload_restored(outcome.paths)]
    prompt = _prompt(changes)
    if outcome.restored or outcome.partly:
        what = f"the change to {target} in" if target else "the changes of"
        tell = changes.tell or chat.tell_model
        tell(f'The user undid {what} your turn "{prompt}". {" ".join(lines)}')
    if not target:
        lines += still_running(changes.jobs)
    return "\n".join([_heading("Undoing", target, prompt), *lines])


def redo(session: Session) -> str:
    chat = session.chat
    with interruptible(Scope()), chat.undo.history() as history:
        if not (latest := history.latest_undone()):
            return "There is nothing to redo."
        changes, undone = latest
        outcome, names = history.redo(changes, undone)
        execution = Execution("redo", turn=changes.id, files=list(outcome.paths))
        for each in names:
            change = changes.variables.changes[each]
            execution.restored[each] = _how(change)
        _note(session, changes, execution)
    if chat.rerun:
        chat.rerun.note_redo()
    if changes.turn:
        changes.turn.effects = list(dict.fromkeys(changes.summary() + changes.turn.effects))
    chat.conversation.seen.forget(outcome.paths)
    chat.undo.note_restored(outcome.paths)
    lines = [*outcome.lines(), *chat.modules.reload_restored(outcome.paths)]
    prompt = _prompt(changes)
    if outcome.restored or outcome.partly:
        what = f"the change to {undone.target} in" if undone.target else "the changes of"
        tell = changes.tell or chat.tell_model
        tell(f'The user redid {what} your turn "{prompt}". {" ".join(lines)}')
    return "\n".join([_heading("Redoing", undone.target, prompt), *lines])


def diff(session: Session, name: list[str]) -> str:
    _look_up_files(session, wanted := " ".join(name))
    with session.chat.undo.history() as history:
        target = history.find(wanted) if wanted else None
        if not (changes := history.latest(target)):
            return f"There are no changes to show.{_way_to_earlier_turns(session)}"
    files, folder = changes.files, real_working_folder()
    lines = [f'Changes of "{_prompt(changes)}":']
    if not target or target.kind != "file":
        lines += changes.summary(with_files=False)
    if (record := files.record) and (not target or target.kind == "file"):
        chosen = files.named(target.name) if target else files.standing()
        lines += call_stoppably(lambda signal: list(review(record, chosen, folder, signal)))
    if len(lines) == 1:
        lines.append("No file, variable or cell has changed.")
    return Secrets.from_environment().mask("\n".join(lines))


def _look_up_files(session: Session, name: str) -> None:
    """Waits for the snapshots, and finds the named file's even if its turn has left this kernel."""
    stack = session.chat.undo
    with stack.history() as history:
        all_files = [changes.files for changes in history.turns]
    with Scope() as scope, interruptible(scope):
        for files in all_files:
            files.settle(scope.signal)
    with stack.history() as history:
        if not name or history.matches(name):
            return
    for record in _records_of_the_project():
        if Files(record).knows(name):
            stack.recall(record, Turn("an earlier turn"))
            return


def _records_of_the_project() -> Iterator[Record]:
    project = project_of(real_working_folder())
    for _, record in stored_records():
        with suppress(ValueError):  # A newer release's.
            if record.read() and record.project == project:
                yield record


def _way_to_earlier_turns(session: Session) -> str:
    if session.chat.conversation.turns or not any(_records_of_the_project()):
        return ""
    return " To reach the turns from before a restart, run %truffle resume."


def _prompt(changes: Changes) -> str:
    return one_line(changes.turn.prompt if changes.turn else "", 60)


def _heading(verb: str, target: Target | None, prompt: str) -> str:
    return f'{verb} {target} in "{prompt}".' if target else f'{verb} "{prompt}".'


def _how(change: Change) -> Literal["rebound", "edited", "removed"]:
    if not change.exists:
        return "removed"
    return "edited" if change.edited else "rebound"


def _note(session: Session, changes: Changes, execution: Execution) -> None:
    """A checkpoint saves the last turn alone, so the undone one takes its turn as the last."""
    session.record.add(execution)
    autosave, turns = session.chat.autosave, session.chat.conversation.turns
    if not (changes.turn and changes.turn.messages):
        return
    changes.turn.ran.append(execution)
    journal = autosave.journal if session.settings.save_conversations else None
    if journal and os.path.exists(journal.file.path):
        alone = Conversation()
        # One that outlived an earlier turn's rerun is a copy.
        alone.turns = [each for each in turns if each.ran is changes.turn.ran] or [changes.turn]
        journal.checkpoint(alone)
    autosave.checkpoint()
