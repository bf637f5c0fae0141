"""Folds a run's events into blocks. One thread applies events while another reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from truffle_magic.core import events
from truffle_magic.core.result import Result
from truffle_magic.core.text import INTERRUPTED, clean
from truffle_magic.core.traits import Look


@dataclass
class Prose:
    chunks: list[str] = field(default_factory=list)
    thinking: bool = False

    @property
    def text(self) -> str:
        return clean("".join(self.chunks))


@dataclass(frozen=True)
class Note:
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Alarm(Note):
    """A warning that a reader must not miss."""


@dataclass(frozen=True)
class Caption(Note):
    """About the turn, and no part of it. So the plain text, which a model may read, lacks it."""


@dataclass(frozen=True)
class Said:
    """What the user typed during the turn."""

    text: str


@dataclass
class Output:
    """Output that needs no heading, such as a shell cell's."""

    progress: Result = field(default_factory=Result)
    final: Result | None = None
    outcome: events.Outcome | None = None

    @property
    def result(self) -> Result:
        return self.final or self.progress


@dataclass(kw_only=True)
class CallBlock(Output):
    name: str
    arguments: Mapping[str, Any]
    look: Look
    sub_agent: Transcript | None = None
    ran: bool = True


Block = Prose | Note | Said | Output


class Transcript:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.aside: Output | None = None
        """What reached the cell from outside any call, such as another thread's prints."""
        self.status = self._earlier_status = events.Status("Starting")
        self._running: dict[str, CallBlock] = {}
        self._reply_start: int | None = None

    @property
    def settled(self) -> int:
        """How many of the first blocks will not change again."""
        blocks = self.blocks[:]
        end = len(blocks) if (start := self._reply_start) is None else min(start, len(blocks))
        return next((n for n in range(end) if _is_running(blocks[n])), end)

    def running(self) -> Iterator[Output]:
        for block in self.blocks[self.settled :]:
            if isinstance(block, Output) and block.outcome is None:
                yield block
                if isinstance(block, CallBlock) and block.sub_agent:
                    yield from block.sub_agent.running()

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(text):
                self._stream(text, thinking=False)
            case events.ThinkingDelta(text):
                self._stream(text, thinking=True)
            case events.RequestStarted():
                self._reply_start = len(self.blocks)
                self.status = events.Status("Waiting for the model")
            case events.ReplyDiscarded() if self._reply_start is not None:
                del self.blocks[self._reply_start :]
            case events.ReplyEnded():
                self._reply_start = None
            case events.CallStarted(call_id, name, arguments, traits) if call_id in self._running:
                block = self._running[call_id]
                block.name, block.arguments, block.look = name, arguments, traits.look
            case events.CallWithdrawn(call_id):
                block = self._running.pop(call_id)
                self.blocks = [each for each in self.blocks if each is not block]
            case events.CallStarted(call_id, name, arguments, traits):
                self._running[call_id] = CallBlock(name=name, arguments=arguments, look=traits.look)
                self.blocks.append(self._running[call_id])
                self.status = events.Status(f"Running {name}")
            case events.CallEnded(call_id, result, outcome, ran):
                block = self._running.pop(call_id)
                if block.sub_agent and outcome != "interrupted":
                    block.sub_agent.conclude(stopped=False)
                block.ran, block.final, block.outcome = ran, result, outcome
            case events.SubAgentEvent(call_id, inner):
                block = self._running[call_id]
                block.sub_agent = block.sub_agent or Transcript()
                block.sub_agent.apply(inner)
                self.status = block.sub_agent.status
            case events.Steered(text):
                self.blocks.append(Said(clean(text)))
            case events.Notice(text, failed):
                self.blocks.append(Note(text, failed))
            case events.Status(text=""):
                self.status = self._earlier_status
            case events.Status():
                self._earlier_status, self.status = self.status, event

    def show_progress(self, path: Sequence[str], result: Result) -> None:
        """`path` holds the ids of a call's callers, and then its own."""
        if (block := self._running.get(path[0])) and len(path) == 1:
            block.progress = result
        elif block and block.sub_agent:
            block.sub_agent.show_progress(path[1:], result)

    def add_caption(self, text: str) -> None:
        self.blocks.append(Caption(text))

    def raise_alarm(self, text: str) -> None:
        self.blocks.append(Alarm(text))

    def show_aside(self, result: Result) -> None:
        self.aside = Output(result)

    def keep_aside(self) -> None:
        if self.aside:
            self.blocks.append(Output(self.aside.result, outcome="success"))

    def conclude(self, *, stopped: bool) -> None:
        """Mark where the run broke off, unless a call's own block already does."""
        last = self.blocks[-1] if self.blocks else None
        cut_short = self._reply_start is not None and isinstance(last, Prose)
        calls = (block for block in self.blocks if isinstance(block, CallBlock) and block.ran)
        if (stopped or cut_short) and not any(call.outcome == "interrupted" for call in calls):
            self.blocks.append(Note(INTERRUPTED))

    def cut_short(self, *notes: Note) -> Transcript:
        """A copy in which nothing is under way."""
        copy = Transcript()
        for block in self.blocks[:]:
            if isinstance(block, Output) and block.outcome is None:
                block = replace(block, outcome="interrupted")
                if isinstance(block, CallBlock) and block.sub_agent:
                    block.sub_agent = block.sub_agent.cut_short()
            copy.blocks.append(block)
        copy.blocks += notes
        return copy

    def _stream(self, text: str, *, thinking: bool) -> None:
        last = self.blocks[-1] if len(self.blocks) > (self._reply_start or 0) else None
        if isinstance(last, Prose) and last.thinking == thinking:
            last.chunks.append(text)
        elif text:
            self.blocks.append(Prose([text], thinking))
            self.status = events.Status("Thinking" if thinking else "Writing")


def _is_running(block: Block) -> bool:
    return isinstance(block, Output) and block.outcome is None
