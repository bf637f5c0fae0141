"""Subcommands that take back the agent's work, or take it along."""

import hashlib
import os
import uuid
from dataclasses import replace
from itertools import chain, dropwhile

from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import clean, one_line, plural
from truffle_magic.files.atomic import replace_content
from truffle_magic.jobs.tool import still_running
from truffle_magic.jupyter.notebook.changes import Changes, Rewrite, listed
from truffle_magic.jupyter.notebook.page import Page, page_of
from truffle_magic.jupyter.notebook.work.export import Role, as_one_cell, cells_of
from truffle_magic.jupyter.notebook.work.pieces import Piece
from truffle_magic.jupyter.notebook.work.retract import retract
from truffle_magic.jupyter.session import Session
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope


def undo(session: Session) -> str:
    chat = session.chat
    # A press in the middle would leave the turn half undone.
    with interruptible(Scope()):
        if not (changes := chat.undo.pop()):
            older = " Older turns were forgotten, to save memory." * chat.undo.has_forgotten
            return f"There is nothing to undo.{older}"
        restored, kept = _restore(session, changes)
    if changes.opaque_calls:
        kept.append(f"whatever these did: {listed(changes.opaque_calls)}")
    prompt = one_line(changes.turn.prompt if changes.turn else "", 60)
    done = f"Restored {listed(restored)}." if restored else "Nothing was restored."
    lines = [done, *(f"Not restored: {line}." for line in kept)]
    if restored:
        chat.tell_model(f'The user undid the changes of your turn "{prompt}". {" ".join(lines)}')
    return "\n".join([f'Undoing "{prompt}".', *lines, *still_running(changes.jobs)])


def export(session: Session, last: bool) -> str:
    current = session.chat.conversation.turns
    wanted = current[-1 if last else 0 :]
    history: list[tuple[Piece, Role]] = []
    for turn in _all_turns(session):
        role: Role = "wanted" if turn in wanted else "earlier" if turn in current else "dropped"
        remade = session.chat.undo.remade_since(turn)
        history += [(replace(Piece.read(stored), remade=remade), role) for stored in turn.code]
    if not (cells := cells_of(history)):
        raise TruffleError(
            "There is nothing to export: none of the agent's Python that ran, and was not undone, "
            "made a variable, a figure or a table."
        )
    mask = Secrets.from_environment().mask
    page, inserted = page_of(session.shell), 0
    if page and len(cells) > 1:
        inserted = _insert(page, [mask(clean(cell.text())) for cell in cells])
    if rest := cells[inserted:]:
        session.shell.set_next_input(mask(clean(as_one_cell(rest))))
    count = inserted + bool(rest)
    where = f"The next {plural(count, 'cell')} hold" if count > 1 else "The next cell holds"
    lines = [f"{where} the agent's code."]
    if inserted and rest:
        lines.append("The page stopped taking cells. Move the first one below the others.")
    if any("stopped" in piece.facts for piece, role in history if role == "wanted"):
        lines.append("A loop or block that was stopped part way is left out, with what it made.")
    return "\n".join(lines)


def _all_turns(session: Session) -> list[Turn]:
    """In the order that they ran. Those that were replaced are among them: their work stayed."""
    conversation = session.chat.conversation
    places = {turn_id: place for place, turn_id in enumerate(session.chat.undo.order)}
    copies: dict[int, list[Turn]] = {}  # One that outlived an earlier turn's rerun was copied.
    for turn in chain(*conversation.former, conversation.turns):
        copies.setdefault(id(turn.messages), []).append(turn)
    ordered = sorted(copies.values(), key=lambda alike: max(places.get(t.id, -1) for t in alike))
    return [alike[-1] for alike in ordered]


def _insert(page: Page, sources: list[str]) -> int:
    """How many the page took. A reply's payloads cannot do it: JupyterLab reads only the first."""
    after = page.cell_id
    with interruptible(Scope()):
        for done, source in enumerate(sources):
            cell, name = {"cell_type": "code", "source": source, "metadata": {}}, str(uuid.uuid4())
            try:
                page.ask({"action": "insert", "id": name, "after": after, "cell": cell})
            except TruffleError:
                return done
            after = name
    return len(sources)


def _restore(session: Session, changes: Changes) -> tuple[list[str], list[str]]:
    """What was restored, and why the rest was not."""
    restored, kept = list[str](), list[str]()
    for step in reversed(changes.steps):
        try:
            obstacle = step.undo()
        except TruffleError as error:
            obstacle = f"which cannot be reached ({str(error).rstrip('.')})"
        if obstacle:
            kept.append(f"{step.name}, {obstacle}")
        else:
            restored = [name for name in restored if name != step.name]
            restored.append(step.name + " (removed)" * (step.verb == "inserted"))
    for path, rewrite in changes.files.items():
        if obstacle := _restore_file(path, rewrite):
            kept.append(f"{rewrite.name}, {obstacle}")
        else:
            restored.append(rewrite.name + " (removed)" * (rewrite.before is None))
    undone, left = changes.variables.restore()
    restored += [name + " (removed)" * (not change.existed) for name, change in undone.items()]
    for reason in dict.fromkeys(reason for _, reason in left):
        names = [name for name, why in left if why == reason]
        is_shared = reason.startswith("since")
        kept += [f"{name}, {reason}" for name in ([listed(names)] if is_shared else names)]
    own = changes.turn and changes.turn.messages
    turns = list(dropwhile(lambda turn: turn.messages is not own, _all_turns(session)))
    if (undone or left) and turns:
        retract(turns, undone, some_hold=bool(left))
        _save_code(session, turns)
    changes.variables.forget()
    return list(dict.fromkeys(restored)), list(dict.fromkeys(kept))


def _save_code(session: Session, turns: list[Turn]) -> None:
    """A checkpoint saves the last turn alone, so each takes its turn as the last."""
    saving = session.chat.saving
    if saving.journal and session.settings.save_conversations:
        for turn in turns if os.path.exists(saving.journal.file.path) else ():
            alone = Conversation()
            alone.turns = [turn]
            saving.journal.checkpoint(alone)
    saving.checkpoint()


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
