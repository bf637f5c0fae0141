"""Gives a model its own call ids back, where it needs them.

The history holds ids that every provider takes. What the model sent is noted on its reply, so it is
saved with the conversation, and does not reach another model.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import messages as m

from truffle_magic.models import servers

PORTABLE = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_NEEDED = re.compile(servers.any_of("own_call_ids"), re.ASCII)
_PRINTABLE = re.compile(r"[!-~]+")
_METADATA = "truffle_call_ids"


def noting(response: m.ModelResponse, model_name: str) -> m.ModelResponse:
    signed = {part.id for part in response.parts if isinstance(part, m.ThinkingPart)}
    ids = [call.tool_call_id if _is_needed(call, signed) else "" for call in response.tool_calls]
    if all(not own or PORTABLE.fullmatch(own) for own in ids):
        return response
    return replace(response, metadata={**(response.metadata or {}), _METADATA: {model_name: ids}})


def restored(messages: Sequence[m.ModelMessage], model_name: str) -> list[m.ModelMessage]:
    own_ids: dict[str, str] = {}
    for reply in (message for message in messages if isinstance(message, m.ModelResponse)):
        noted = (reply.metadata or {}).get(_METADATA, {}).get(model_name, [])
        for call, own in zip(reply.tool_calls, noted, strict=False):
            if own and own not in own_ids.values():
                own_ids[call.tool_call_id] = own
    return [_renamed(message, own_ids) for message in messages] if own_ids else list(messages)


def _is_needed(call: m.ToolCallPart, signed: set[str | None]) -> bool:
    own = call.tool_call_id or ""
    is_signed = own in signed or "extra_content" in (call.provider_details or {})
    return bool((_PRINTABLE if is_signed else _NEEDED).fullmatch(own))


def _renamed(message: Any, own_ids: dict[str, str]) -> Any:
    parts = [
        replace(part, tool_call_id=own_ids[part.tool_call_id])
        if getattr(part, "tool_call_id", None) in own_ids
        else part
        for part in message.parts
    ]
    return replace(message, parts=parts)
