"""A turn's place in the notebook: what it replaces, what it is told first, and what it leaves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from truffle_magic.agent.conversation import Turn
from truffle_magic.agent.run import Run
from truffle_magic.agent.turn import turn_in
from truffle_magic.core.events import Notice
from truffle_magic.core.result import Image
from truffle_magic.core.text import one_line, plural
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.session import Session


@asynccontextmanager
async def notebook_turn(
    session: Session, cell: Cell, run: Run, changes: Changes, prompt: str
) -> AsyncIterator[list[str | Image]]:
    """Yields what goes before the prompt. It counts as told only if the turn stays."""
    conversation, cell_id = session.conversation, cell.publisher.cell_id
    notes, notices = list(session.notes), []
    if dropped := conversation.replaced_by(prompt, cell_id):
        session.context.forget()
        told, shown = _about_dropping(dropped)
        notes, notices = [*notes, told], [shown]
    level = session.settings.context
    briefing = await session.context.briefing(prompt, level, run.limits, run.signal)
    for notice in [*notices, *briefing.notices]:
        cell.transcript.apply(Notice(notice))
    try:
        with turn_in(conversation, prompt, cell_id) as turn:
            summarised = turn.compaction.summarised
            yield [*notes, *briefing.parts]
    finally:
        if turn in conversation.turns[-1:]:
            turn.effects, turn.code = changes.effects(), changes.code
            # What the dropped turns did still stands, should this one be dropped too.
            turn.effects += [effect for effect in _effects(dropped) if effect not in turn.effects]
            session.last_changes, session.notes = changes, []
            briefing.mark_sent()
            if turn.compaction.summarised != summarised:
                session.context.forget()
        elif dropped:
            cell.transcript.apply(Notice("Nothing was replaced, since no reply came."))
        for warning in session.saving.checkpoint():
            cell.transcript.apply(Notice(warning))


def _about_dropping(dropped: list[Turn]) -> tuple[str, str]:
    """For the model, and for the user."""
    effects = one_line("; ".join(_effects(dropped)), 1_500)
    stays = f" What was done stays: {effects}." * bool(effects)
    later = f" and drops {plural(len(dropped) - 1, 'later turn')}" * (len(dropped) > 1)
    return (
        f"The user is running this request again, so {plural(len(dropped), 'turn')} left the "
        f"conversation. Variables and files were not rewound.{stays}",
        f"This replaces the cell's earlier turn{later}; %truffle restore undoes that.{stays}",
    )


def _effects(turns: list[Turn]) -> list[str]:
    return list(dict.fromkeys(effect for turn in turns for effect in turn.effects))
