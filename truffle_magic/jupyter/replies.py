"""Where a cell's replies come from: the model, the model on record, or a recording."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, Notice, Status, unwrap, wrap
from truffle_magic.core.offload import off_loop
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.session import Session
from truffle_magic.models.choice import chosen_model, open_model
from truffle_magic.models.replier import Replier
from truffle_magic.models.usage import Usage

if TYPE_CHECKING:
    from truffle_magic.store.recording import Occurrences, Recording
    from truffle_magic.store.steps import RecordedTurn


@dataclass(frozen=True)
class Tape:
    """What ``%truffle record`` or ``%truffle replay`` has set up."""

    recording: Recording
    occurrences: Occurrences
    replays: bool
    records: bool
    strict: bool
    full_results: bool
    unfinished: set[tuple[str, int]] = field(default_factory=set)
    """Turns just stopped, failed or refused a call. Whoever runs one again wants another try."""


@asynccontextmanager
async def open_replies(
    session: Session, cell: Cell, run: Run, prompt: str, model: object
) -> AsyncIterator[tuple[Replier, Emit]]:
    """The replier, and the function that the turn's events must go to."""
    tape, emit = session.tape, cell.transcript.apply
    if tape and (turn := await _recorded_turn(tape, cell, run, prompt)):
        emit(Status("Loading the recording"))
        try:
            yield _replaying(tape, cell, run, turn)
        finally:
            run.usage = Usage()  # A stop in mid-reply was counted as a request.
        return
    try:
        model = chosen_model(model, session.settings.model)
    except TruffleError as error:
        if not (tape and tape.replays and tape.recording.turns):
            raise
        occurrence = tape.occurrences.of(prompt, cell.publisher.cell_id)
        raise TruffleError(f"{tape.recording.lack(prompt, occurrence)} {error}") from None
    name = model if isinstance(model, str) else str(getattr(model, "model_name", ""))
    with _recording(tape, cell, run, prompt, name) if tape else nullcontext(emit) as follow:
        async with open_model(model, run.limits, emit, **session.model_options) as replier:
            yield replier, follow


async def _recorded_turn(tape: Tape, cell: Cell, run: Run, prompt: str) -> RecordedTurn | None:
    for warning in await off_loop(lambda: tape.recording.refresh(run.signal)):
        cell.transcript.apply(Notice(warning))
    key = prompt, tape.occurrences.of(prompt, cell.publisher.cell_id)
    turn = tape.recording.turns.get(key) if tape.replays and key not in tape.unfinished else None
    if turn is None and not tape.records:
        raise TruffleError(
            f"{tape.recording.lack(*key)} To ask a model, run %truffle replay off, "
            "or add --record-new to the %truffle replay line."
        )
    if key[1] > 1:
        cell.transcript.apply(Notice(f"This is use {key[1]} of this prompt in the recording."))
    return turn


def _replaying(tape: Tape, cell: Cell, run: Run, turn: RecordedTurn) -> tuple[Replier, Emit]:
    from truffle_magic.store.replay import Replay

    replay, name = Replay(turn, run, strict=tape.strict), tape.recording.file.name
    tape.occurrences.take(turn.start.prompt, cell.publisher.cell_id, turn.start.occurrence)
    cell.details = lambda: f"replaying {name} ({turn.start.model})"
    cell.metadata["replayed"] = turn.start.model
    if turn.end.outcome != "success":
        again = f"To ask the model again, run %truffle record {name} first."
        cell.transcript.apply(Notice(f"This turn was recorded as {turn.end.outcome}. {again}"))

    def follow(event: Event) -> None:
        cell.transcript.apply(event)
        if warning := replay.check(event):
            cell.transcript.apply(wrap(unwrap(event)[0], Notice(warning)))

    return replay.replier, follow


@contextmanager
def _recording(tape: Tape, cell: Cell, run: Run, prompt: str, model: str) -> Iterator[Emit]:
    from truffle_magic.store.recorder import Recorder
    from truffle_magic.store.steps import Start

    cell_id = cell.publisher.cell_id
    start = Start(prompt=prompt, occurrence=tape.occurrences.of(prompt, cell_id), model=model)
    recorder = Recorder(start, full_results=tape.full_results)

    def follow(event: Event) -> None:
        cell.transcript.apply(event)
        recorder.follow(event)

    failure = None
    try:
        yield follow
    except BaseException as error:
        failure = error
        raise
    finally:
        if turn := recorder.finish(failure, run.signal.reason):
            tape.occurrences.take(prompt, cell_id, start.occurrence)
            refused = any(getattr(step, "outcome", None) == "refused" for step in turn.steps)
            mark = tape.unfinished.add if failure or refused else tape.unfinished.discard
            mark((prompt, start.occurrence))
            try:
                tape.recording.append(turn, run.secrets, run.signal)
            except TruffleError as error:
                cell.transcript.apply(Notice(f"This turn was not recorded. {error}"))
