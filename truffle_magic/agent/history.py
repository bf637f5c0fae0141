"""Turns whatever a model sent, or a tool returned, into messages that strict providers accept."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from truffle_magic.agent.conversation import SET_ASIDE
from truffle_magic.core.events import Outcome
from truffle_magic.core.nesting import TooDeep, check_depth, decode_json
from truffle_magic.core.result import Image, Result
from truffle_magic.core.text import INTERRUPTED, clean, map_strings, one_line
from truffle_magic.models.call_ids import PORTABLE

_CUT_SHORT = {
    "length": "The reply was cut short by the token limit, so none of its calls ran. "
    "Send less at once: write a long file in parts.",
    "content_filter": "The reply was cut short by a content filter, so none of its calls ran.",
}


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    fault: str = ""
    """Why the call must not run."""


def accept_reply(
    response: ModelResponse, history: Sequence[ModelMessage]
) -> tuple[ModelResponse | None, list[ToolCall]]:
    """The reply as it may be sent back (None if it says nothing), and the calls that it makes."""
    used_ids = {call.tool_call_id for call in calls_in(history)} if response.tool_calls else set()
    parts: list[ModelResponsePart] = []
    calls = []
    cut = _CUT_SHORT.get(response.finish_reason or "")
    for part in _with_whole_pairs(response.parts):
        if isinstance(part, ToolCallPart):
            call = _read_call(part, used_ids)
            used_ids.add(call.id)
            calls.append(replace(call, fault=cut) if cut else call)
            arguments = map_strings(clean, call.arguments)
            origin: ToolCallPart[Any] = part
            parts.append(replace(origin, tool_name=call.name, args=arguments, tool_call_id=call.id))
        elif isinstance(part, ThinkingPart) and "\0" in part.content and not _is_item(part):
            # The signature is of the text as it came, which cannot be sent back.
            parts.append(replace(part, content=clean(part.content), signature=None))
        elif not isinstance(part, TextPart | ThinkingPart):
            parts.append(part)
        elif isinstance(part, ThinkingPart) or part.content.strip():
            parts.append(replace(part, content=clean(part.content)))
    parts = _not_ending_in_thought(parts)
    return (replace(response, parts=parts) if parts else None), calls


def calls_in(messages: Iterable[ModelMessage]) -> list[ToolCallPart]:
    return [part for message in messages for part in message.parts if type(part) is ToolCallPart]


def user_message(*parts: str | Image) -> ModelRequest:
    return ModelRequest(
        [
            UserPromptPart(clean(part) if isinstance(part, str) else [_binary(part)])
            for part in parts
            if part
        ]
    )


def partial_reply(text: str) -> ModelResponse:
    return ModelResponse([TextPart(f"{clean(text).rstrip()}\n\n{INTERRUPTED}")])


def refusal() -> ModelResponse:
    return ModelResponse([TextPart("[refused]")], metadata={SET_ASIDE: True})


def tool_return(call_id: str, name: str, result: Result, outcome: Outcome) -> ToolReturnPart:
    text = result.text if result.text.strip() else "(no output)"
    images = [_binary(image) for image in result.images]
    # Any other outcome makes pydantic-ai wrap the text in JSON, which is harder to read.
    return ToolReturnPart(name, [text, *images] if images else text, call_id, metadata=outcome)


def files_seen(messages: Sequence[ModelMessage]) -> Iterator[tuple[str, float]]:
    """The path of each call that had one and went well, with the time of its result."""
    paths: dict[str, str] = {}
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            paths[part.tool_call_id] = str(part.args_as_dict().get("path") or "")
        elif isinstance(part, ToolReturnPart) and part.metadata == "success":
            path = paths.get(part.tool_call_id)
            if path and path.isprintable():
                yield path, part.timestamp.timestamp()


def with_results(
    message: ModelMessage, rewrite: Callable[[ToolReturnPart], str | None]
) -> ModelMessage:
    """`message`, with each tool result for which `rewrite` gives a text replaced by that."""
    if not isinstance(message, ModelRequest):
        return message
    parts = [
        ToolReturnPart(part.tool_name, text, part.tool_call_id)
        if isinstance(part, ToolReturnPart) and (text := rewrite(part))
        else part
        for part in message.parts
    ]
    return replace(message, parts=parts)


def as_text(messages: Iterable[ModelMessage]) -> str:
    """The messages as a person, or a model that is to summarise them, would read them."""
    entries = []
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart):
            entries.append(f"user: {part.content if isinstance(part.content, str) else '[image]'}")
        elif isinstance(part, TextPart):
            entries.append(f"assistant: {part.content}")
        elif isinstance(part, ToolCallPart):
            entries.append(f"call {part.tool_name}: {part.args_as_json_str()}")
        elif isinstance(part, ToolReturnPart):
            entries.append(f"result: {part.model_response_str()}{' [image]' * len(part.files)}")
    return "\n\n".join(entry.rstrip() for entry in entries)


def _is_item(thought: ThinkingPart) -> bool:
    """One of the Responses API. Its signature is the reasoning itself, which is stored nowhere."""
    details = thought.provider_details or {}
    return (thought.id or "").startswith("rs_") and "format" not in details


def _not_ending_in_thought(parts: list[ModelResponsePart]) -> list[ModelResponsePart]:
    """Providers refuse that. Yet Gemini's signature may come last, and has to go back."""
    said, signed = list(parts), list[ModelResponsePart]()
    while said and isinstance(last := said[-1], ThinkingPart):
        said.pop()
        # The Responses API takes its own items back only in the order in which it made them.
        if last.signature and not _is_item(last):
            signed.insert(0, last)
    if not said:
        return []
    start = next(n for n, part in enumerate(said) if not isinstance(part, ThinkingPart))
    return [*said[:start], *signed, *said[start:]]


def _with_whole_pairs(parts: Sequence[ModelResponsePart]) -> Sequence[ModelResponsePart]:
    """The Responses API takes reasoning back only with the item after it, and blank text goes."""
    if not any(
        isinstance(first, ThinkingPart) and then.id
        for first, then in pairwise(parts)
        if isinstance(then, TextPart) and not then.content.strip()
    ):
        return parts
    said = (part for part in parts if not isinstance(part, ThinkingPart))
    return [replace(p, id=None) if isinstance(p, TextPart | ToolCallPart) else p for p in said]


def _read_call(part: ToolCallPart, used_ids: set[str]) -> ToolCall:
    call_id = part.tool_call_id
    if call_id in used_ids or not PORTABLE.fullmatch(call_id or ""):
        call_id = next(new for n in count(len(used_ids)) if (new := f"call_{n}") not in used_ids)
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", part.tool_name)[:64] or "unnamed"
    arguments: Any = part.args or {}
    try:
        for _ in range(2):  # Small models encode the object twice.
            if isinstance(arguments, str):
                arguments = decode_json(arguments.strip() or "{}")
        if not isinstance(arguments, dict | None):
            raise ValueError(f"found a {type(arguments).__name__}")
        check_depth(arguments)
        json.dumps(arguments, allow_nan=False)
    except ValueError as error:
        sent = "…" if isinstance(error, TooDeep) else one_line(str(part.args), 200)
        fault = f"The arguments are not one JSON object ({error}): {sent}\nSend the call again."
        return ToolCall(call_id, name, {}, fault)
    return ToolCall(call_id, name, arguments or {})


def _binary(image: Image) -> BinaryContent:
    return BinaryContent(image.data, media_type=image.media_type)
