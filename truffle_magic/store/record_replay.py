"""What ``%truffle record`` or ``%truffle replay`` has set up, and a turn's use of it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from truffle_magic.agent.conversation import Turn
from truffle_magic.agent.run import Run
from truffle_magic.agent.steering import not_sent
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, Notice, RequestStarted, Status, unwrap, wrap
from truffle_magic.core.offload import off_loop, slow_import
from truffle_magic.core.text import one_line
from truffle_magic.models.usage import Usage

if TYPE_CHECKING:
    from truffle_magic.store.recording import Occurrences, Recording
    from truffle_magic.store.replay import Replay
    from truffle_magic.store.staleness import EarlierPrompts
    from truffle_magic.store.steps import RecordedTurn, Trace


@dataclass(frozen=True)
class Asked:
    """A prompt, and where it is asked."""

    prompt: str
    cell_id: str | None
    earlier: Sequence[Turn]
    """The turns that it follows."""
    is_beside: bool
    """It runs in the background, and joins no conversation."""


@dataclass(frozen=True)
class RecordReplay:
    recording: Recording
    occurrences: Occurrences
    replays: bool
    records: bool
    strict: bool
    full_results: bool
    unfinished: set[tuple[str, int]] = field(default_factory=set)
    """Turns just stopped, failed or refused a call. Whoever runs one again wants another try."""

    async def find(self, asked: Asked, run: Run, emit: Emit) -> RecordedTurn | None:
        """The turn to replay. None if the model is to be asked."""
        for warning in await off_loop(lambda: self.recording.refresh(run.signal)):
            emit(Notice(warning))
        key = self._key(asked)
        replays = self.replays and key not in self.unfinished
        turn = self.recording.turns.get(key) if replays else None
        if turn and self._why_ask_again(turn, asked):
            turn = None
        if turn is None and not self.records:
            raise TruffleError(
                f"{self.lack(asked)} To ask a model, run %truffle replay off, "
                "or add --record-new to the %truffle replay line."
            )
        if key[1] > 1:
            emit(Notice(f"This is use {key[1]} of this prompt in the recording."))
        return turn

    def lack(self, asked: Asked) -> str:
        key = self._key(asked)
        turn = self.recording.turns.get(key)
        return (turn and self._why_ask_again(turn, asked)) or self.recording.lack(*key)

    def _why_ask_again(self, turn: RecordedTurn, asked: Asked) -> str:
        if turn.end.outcome == "failed" and self.records:
            return f"This turn failed when it was recorded in {self.recording.file.name}."
        return self._earlier_prompts(asked).why_stale(turn, is_beside=asked.is_beside)

    def _earlier_prompts(self, asked: Asked) -> EarlierPrompts:
        from truffle_magic.store.staleness import EarlierPrompts

        return EarlierPrompts(self.recording, asked.earlier, asked.cell_id)

    def _key(self, asked: Asked) -> tuple[str, int]:
        prompt = self.recording.spelling_of(asked.prompt)
        return prompt, self.occurrences.of(prompt, asked.cell_id)

    @asynccontextmanager
    async def replaying(
        self, turn: RecordedTurn, asked: Asked, run: Run, emit: Emit
    ) -> AsyncIterator[tuple[Replay, Emit]]:
        for text in run.steering.close():  # A recording cannot answer a new message.
            emit(not_sent(text))
        emit(Status("Loading the recording"))
        replay = (await _replay())(turn, run, strict=self.strict)
        self.occurrences.take(turn.start.prompt, asked.cell_id, turn.start.occurrence)
        if turn.end.outcome != "success":
            emit(Notice(f"This turn was recorded as {turn.end.outcome}. {self.way_to_ask_again}"))
        if missing := self._earlier_prompts(asked).missing(turn):
            prompts = one_line(", ".join(repr(one_line(each, 60)) for each in missing), 300)
            emit(Notice(f"This turn was recorded after {prompts}, whose work is not replayed."))

        def follow(event: Event) -> None:
            if _is_first_request(event, run):
                if warning := replay.check_attached(_attached(run)):
                    emit(Notice(warning, failed=True))
                run.signal.raise_if_aborted()
            emit(event)
            if warning := replay.check(event):
                emit(wrap(unwrap(event)[0], Notice(warning, failed=True)))

        try:
            yield replay, follow
        finally:
            run.usage = Usage()  # A stop in mid-reply was counted as a request.

    @property
    def way_to_ask_again(self) -> str:
        return f"To ask the model again, run %truffle record {self.recording.file.name} first."

    @contextmanager
    def recording_of(
        self,
        asked: Asked,
        model: object,
        run: Run,
        emit: Emit,
        written: Callable[[], dict[str, list[str]]],
        trace: Callable[[RecordedTurn], Trace | None],
    ) -> Iterator[Emit]:
        from truffle_magic.store.recorder import Recorder
        from truffle_magic.store.steps import Start

        name = model if isinstance(model, str) else str(getattr(model, "model_name", ""))
        key = prompt, occurrence = self._key(asked)
        follows = self._earlier_prompts(asked).hashes
        start = Start(prompt=prompt, occurrence=occurrence, model=name, follows=follows)
        recorder = Recorder(start, full_results=self.full_results)

        def follow(event: Event) -> None:
            if _is_first_request(event, run):
                start.attached = _attached(run)
            emit(event)
            recorder.follow(event)

        failure = None
        try:
            yield follow
        except BaseException as error:
            failure = error
            raise
        finally:
            turn = recorder.finish(failure, run.signal.reason)
            # A stop before any reply must not cost the cell the turn that it has.
            if turn and (turn.steps or key not in self.recording.turns):
                turn.end.files, turn.end.trace = written(), trace(turn)
                self.occurrences.take(prompt, asked.cell_id, occurrence)
                refused = any(getattr(step, "outcome", None) == "refused" for step in turn.steps)
                if failure or refused:
                    self.unfinished.add(key)
                else:
                    self.unfinished.discard(key)
                try:
                    self.recording.append(turn, run.secrets, run.signal)
                except TruffleError as error:
                    emit(Notice(f"This turn was not recorded. {error}"))


def _is_first_request(event: Event, run: Run) -> bool:
    return isinstance(event, RequestStarted) and run.requests_started == 1


def _attached(run: Run) -> str | None:
    """The hash of what the prompt's mentions sent, which is data that no tool saw."""
    from truffle_magic.store.steps import digest

    return digest("\n".join(run.attachments)) if run.attachments else None


@slow_import
def _replay() -> type[Replay]:
    from truffle_magic.store.replay import Replay

    return Replay
