"""The subcommand that puts the agent's code into cells."""

import uuid
from itertools import chain

from truffle_magic.agent.conversation import Turn
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import clean, plural
from truffle_magic.jupyter.companion.page import Page
from truffle_magic.jupyter.session import Session
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.interrupts import interruptible
from truffle_magic.stop.scope import Scope
from truffle_magic.undo.export import Piece, Role, as_one_cell, cells_of


def export(session: Session, last: bool) -> str:
    current = session.chat.conversation.turns
    wanted = current[-1 if last else 0 :]
    history: list[tuple[Piece, Role]] = []
    for turn in all_turns(session):
        role: Role = "wanted" if turn in wanted else "earlier" if turn in current else "dropped"
        remade = session.chat.undo.remade_since(turn)
        history += [(Piece.of(snippet, remade), role) for snippet in turn.code]
    if not (cells := cells_of(history)):
        raise TruffleError(
            "There is nothing to export: none of the agent's Python that ran, and was not undone, "
            "made a variable, a figure or a table."
        )
    mask = Secrets.from_environment().mask
    page, inserted = session.pages.current(), 0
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


def all_turns(session: Session) -> list[Turn]:
    """In the order that they ran. Those that were replaced are among them: their work stayed."""
    conversation = session.chat.conversation
    places = {turn_id: place for place, turn_id in enumerate(session.chat.undo.order)}
    copies: dict[int, list[Turn]] = {}  # One that outlived an earlier turn's rerun was copied.
    for turn in chain(*conversation.branches, conversation.turns):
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
