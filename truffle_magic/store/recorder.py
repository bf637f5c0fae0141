"""Follows a turn's events, and makes the steps of a recording from them."""

from __future__ import annotations

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from truffle_magic.core import events
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.nesting import check_depth, load_json
from truffle_magic.store import steps
from truffle_magic.store.steps import (
    CallMade,
    End,
    Message,
    Middle,
    RecordedTurn,
    Reply,
    Returned,
    Start,
)

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse


@dataclass
class _Agent:
    place: str = ""
    asked: bool = False
    replies: int = 0
    calls: int = 0
    """Of the latest reply."""
    text: list[str] = field(default_factory=list)
    thinking: list[str] = field(default_factory=list)

    def take_reply(self, **fields: Any) -> Reply:
        text, thinking = "".join(self.text), "".join(self.thinking)
        self.text, self.thinking = [], []
        return Reply(agent=self.place, text=text, thinking=thinking, **fields)


class Recorder:
    def __init__(self, start: Start, *, full_results: bool) -> None:
        self._start, self._full_results = start, full_results
        self._steps: list[Middle] = []
        self._agents: dict[tuple[str, ...], _Agent] = defaultdict(_Agent)

    def follow(self, event: events.Event) -> None:
        callers, event = events.unwrap(event)
        agent = self._agents[callers]
        match event:
            case events.TextDelta(text):
                agent.text.append(text)
            case events.ThinkingDelta(text):
                agent.thinking.append(text)
            case events.ReplyDiscarded() | events.RequestStarted():
                agent.take_reply()
                agent.asked = True
            case events.ReplyEnded(response):
                reason = response.finish_reason
                cut_by = reason if reason in ("length", "content_filter") else None
                self._steps.append(agent.take_reply(calls=_calls(response), cut_by=cut_by))
                agent.replies, agent.calls = agent.replies + 1, 0
            case events.Steered(text):
                self._steps.append(Message(text=text))
            case events.CallStarted(call_id):
                agent.calls += 1
                place = steps.place_of(agent.place, agent.replies, agent.calls)
                self._agents[*callers, call_id] = _Agent(place)
            case events.CallEnded(call_id):
                callee = self._agents.pop((*callers, call_id))
                self._keep_partial_reply(callee)
                self._steps.append(self._returned(callee, event))

    def finish(self, error: BaseException | None, reason: object) -> RecordedTurn | None:
        """None for a turn that failed before any reply. `reason` is that of a stop."""
        self._keep_partial_reply(self._agents[()])
        if error is None:
            end = End(outcome="success")
        elif not isinstance(error, Exception):
            end = End(
                outcome="stopped", error=str(reason) if isinstance(reason, TruffleError) else ""
            )
        elif not all(isinstance(step, Message) for step in self._steps):
            end = End(outcome="failed", error=str(error))
        else:
            return None
        return RecordedTurn(self._start, self._steps, end)

    def _keep_partial_reply(self, agent: _Agent) -> None:
        if agent.text or agent.thinking:
            self._steps.append(agent.take_reply(cut_by="stop"))

    def _returned(self, callee: _Agent, event: events.CallEnded) -> Returned:
        # No tool gave these messages, so a replay could not come by them again.
        is_error = event.outcome == "failed" and (callee.asked or not event.ran)
        place, text = callee.place, event.result.text if self._full_results or is_error else None
        if event.outcome == "interrupted":
            return Returned(call=place, outcome="interrupted", text=text)
        if not event.ran:
            return Returned(call=place, outcome="refused", text=text, diff=event.result.diff)
        digest = steps.digest(event.result.text)
        return Returned(call=place, outcome=event.outcome, sha256=digest, text=text)


def _calls(response: ModelResponse) -> list[CallMade]:
    return [CallMade(name=c.tool_name, arguments=_arguments(c.args)) for c in response.tool_calls]


def _arguments(sent: dict[str, Any] | str | None) -> dict[str, Any] | str:
    """As an object where possible, which reads and diffs better."""
    with suppress(ValueError):
        decoded = load_json(sent or "{}") if isinstance(sent, str) else sent or {}
        check_depth(decoded)
        if isinstance(decoded, dict):
            return dict(json.loads(json.dumps(decoded, default=str, allow_nan=False)))
    with suppress(RecursionError):
        return sent if isinstance(sent, str) else json.dumps(sent, default=str)
    return "(nested too deeply to be recorded)"
