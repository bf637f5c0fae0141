"""Parts the calls that a server streamed under one index, as some versions of Ollama do.

pydantic-ai joins them into one call, with both names and both arguments end to end.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import messages as m

from truffle_magic.core.nesting import decode_json


@dataclass
class _Streamed:
    id: str
    name: str
    pieces: list[str]
    details: dict[str, Any] | None = None
    """Such as the signature of the thinking that led to it."""

    @property
    def is_whole(self) -> bool:
        try:
            return isinstance(decode_json("".join(self.pieces)), dict)
        except ValueError:
            return False

    def as_part(self, provider: str | None) -> m.ToolCallPart:
        part = m.ToolCallPart(self.name, "".join(self.pieces), self.id)
        part.provider_name, part.provider_details = provider if self.details else None, self.details
        return part


class CallTracker:
    def __init__(self) -> None:
        self._calls: dict[int, list[_Streamed]] = {}

    def follow(self, event: m.ModelResponseStreamEvent) -> None:
        match event:
            case m.PartStartEvent(index=index, part=m.ToolCallPart() as part):
                pieces = [part.args] if isinstance(part.args, str) else []
                self._calls[index] = [
                    _Streamed(part.tool_call_id, part.tool_name, pieces, part.provider_details)
                ]
            case m.PartDeltaEvent(index=index, delta=m.ToolCallPartDelta() as delta):
                if calls := self._calls.get(index):
                    _extend(calls, delta)

    def parted(self, response: m.ModelResponse) -> m.ModelResponse:
        """Where it is unsure whose arguments are whose, the call stays joined and names no tool."""
        streamed = (calls for _, calls in sorted(self._calls.items()))
        parts: list[m.ModelResponsePart] = []
        for part in response.parts:
            calls = next(streamed, []) if isinstance(part, m.ToolCallPart) else []
            changed = calls and calls[0].name != getattr(part, "tool_name", None)
            if changed and all(call.is_whole for call in calls):
                parts += [call.as_part(response.provider_name) for call in calls]
            else:
                parts.append(part)
        return replace(response, parts=parts)


def _extend(calls: list[_Streamed], delta: m.ToolCallPartDelta) -> None:
    last, call_id = calls[-1], delta.tool_call_id or calls[-1].id
    if name := delta.tool_name_delta:
        if call_id != last.id or last.is_whole:
            calls.append(_Streamed(call_id, name, []))
        elif name != last.name:  # Other servers repeat the name with each piece.
            last.name += name
    calls[-1].details = delta.provider_details or calls[-1].details
    if isinstance(delta.args_delta, str):
        calls[-1].pieces.append(delta.args_delta)
