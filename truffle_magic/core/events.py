"""What a run reports as it goes. The loop knows no user interface, only these."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from truffle_magic.core.result import Result
from truffle_magic.core.traits import Traits

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse

Outcome = Literal["success", "failed", "interrupted"]


@dataclass(frozen=True)
class RequestStarted:
    pass


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class ThinkingDelta:
    text: str


@dataclass(frozen=True)
class ReplyDiscarded:
    """What was streamed since the request started is void, and will be asked for again."""


@dataclass(frozen=True)
class TryFailed:
    """One try at a request gave no reply that could be used."""

    may_be_charged: bool


@dataclass(frozen=True)
class Retried:
    """The request goes out again."""


@dataclass(frozen=True)
class ReplyEnded:
    response: ModelResponse
    """As the model sent it, before any repair."""


@dataclass(frozen=True)
class CallStarted:
    """Another agent may report one call again, as it learns the arguments."""

    id: str
    name: str
    arguments: Mapping[str, Any]
    traits: Traits


@dataclass(frozen=True)
class CallEnded:
    id: str
    result: Result
    outcome: Outcome
    ran: bool = True
    """False if it was refused, or stopped before its turn."""


@dataclass(frozen=True)
class CallWithdrawn:
    """It was shown only to be approved, and starts again under another id."""

    id: str


@dataclass(frozen=True)
class Steered:
    """A message that the user typed during the turn has joined the conversation, here."""

    text: str


@dataclass(frozen=True)
class Notice:
    """A line that stays in the cell."""

    text: str
    failed: bool = False


@dataclass(frozen=True)
class Status:
    """What the run is waiting for, until its next event."""

    text: str
    """Empty once the wait is over, to bring back the status before it."""
    deadline: float | None = None
    """When the wait ends, on `time.monotonic`."""


@dataclass(frozen=True)
class SubAgentEvent:
    call_id: str
    event: Event


Event = (
    RequestStarted
    | TextDelta
    | ThinkingDelta
    | ReplyDiscarded
    | TryFailed
    | Retried
    | ReplyEnded
    | CallStarted
    | CallEnded
    | CallWithdrawn
    | Steered
    | Notice
    | Status
    | SubAgentEvent
)
Emit = Callable[[Event], object]


def unwrap(event: Event) -> tuple[tuple[str, ...], Event]:
    """The ids of the calls that led to the sub-agent that an event is from, and that event."""
    callers: tuple[str, ...] = ()
    while isinstance(event, SubAgentEvent):
        callers, event = (*callers, event.call_id), event.event
    return callers, event


def wrap(callers: tuple[str, ...], event: Event) -> Event:
    for call_id in reversed(callers):
        event = SubAgentEvent(call_id, event)
    return event
