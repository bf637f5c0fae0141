"""Subcommands that take back the agent's work, or take it along."""

import hashlib
import os

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import clean, plural
from truffle_magic.files.atomic import replace_content
from truffle_magic.jupyter.notebook.changes import UNBOUND, Changes, Rewrite, listed
from truffle_magic.jupyter.session import Session
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope


def undo(session: Session) -> str:
    changes = session.chat.undo.last_changes
    if changes is None or not (changes.effects() or changes.ran_python):
        return "There is nothing to undo. Only the last turn's changes are kept."
    # A press in the middle would leave the turn half undone.
    with interruptible(Scope()):
        restored, kept = _restore(changes)
    if changes.ran_python:
        kept.append("anything that the Python code changed in place, or wrote to a file")
    if changes.opaque_calls:
        kept.append(f"whatever these did: {listed(changes.opaque_calls)}")
    changes.ran_python, changes.opaque_calls = False, []
    if restored:
        changes.code.clear()  # So that export leaves it out.
        session.chat.tell_model(f"The user undid your last turn's changes to: {listed(restored)}.")
    done = f"Restored {listed(restored)}." if restored else "Nothing was restored."
    return "\n".join([done, *(f"Not restored: {line}." for line in kept)])


def export(session: Session, last: bool) -> str:
    turns = session.chat.conversation.turns[-1 if last else 0 :]
    pieces = [code.strip("\n") for turn in turns for code in turn.code]
    if not pieces:
        raise TruffleError("No Python has run without error yet, so there is nothing to export.")
    session.shell.set_next_input(Secrets.from_environment().mask(clean("\n\n".join(pieces))))
    return f"The next cell holds the code of {plural(len(pieces), 'call')}."


def _restore(changes: Changes) -> tuple[list[str], list[str]]:
    """What was restored, and why the rest was not. That stays, for another try."""
    restored, kept = [], []
    for path, rewrite in list(changes.files.items()):
        if obstacle := _restore_file(path, rewrite):
            kept.append(f"{rewrite.name}, {obstacle}")
        else:
            restored.append(changes.files.pop(path).name + " (removed)" * (rewrite.before is None))
    if changes.variables and not changes.keeps_values:
        kept.append(f"{listed(list(changes.variables))}, since undo_variables is off")
        return restored, kept
    for name, change in list(changes.variables.items()):
        if changes.names.get(name, UNBOUND) is not change.after():
            kept.append(f"{name}, which has been changed since")
            continue
        if change.existed:
            changes.names[name] = change.before
        else:
            del changes.names[name]
        restored.append(name + " (removed)" * (not change.existed))
        del changes.variables[name]
    return restored, kept


def _restore_file(path: str, rewrite: Rewrite) -> str | None:
    if not rewrite.restorable:
        return "whose old content was too large to keep"
    if os.path.islink(path) or not os.path.isfile(path):
        return "which has been removed or replaced since"
    try:
        with open(path, "rb") as file:
            if hashlib.file_digest(file, "sha256").digest() != rewrite.after_digest:
                return "which has been changed since"
        os.unlink(path) if rewrite.before is None else replace_content(path, rewrite.before)
    except OSError as error:
        return f"which cannot be written ({error.strerror})"
    return None
