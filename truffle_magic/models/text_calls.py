"""Calls that a server left in a reply's text, since it does not know the model's form of them.

Such a server does not write calls into the next prompt either, so they go back as text.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai import messages as m

from truffle_magic.core.nesting import decode_json

_START, _END = "<tool_call>", "</tool_call>"
_FENCE_OR_CALL = re.compile(
    r"""(?msx) ^[ ]*``` .*? (?: ^[ ]*``` | \Z )
    | (?: ^[ ]* <tool_call> \s*
        # Where the reply opens with a call, its tag may be wrong or missing.
        | \A \s* (?: </?\w+> \s* )? (?= \{ \s* "name": \s* "\w+", \s* "arguments" ) )
      (?P<call> \{ .*? ) (?= </tool\w*> | <tool_call> | \Z )
    | ^[ ]* <python> [ ]* \n? (?P<code> .*? ) (?= </python> | \Z )"""
)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')
# Small models seldom get a whole program into a JSON string.
_AS_CODE = "<python>\n{}\n</python>"
_AFTER_PROMPT = (
    "[You have seen none of the data. To run code on the notebook's variables, reply with just:\n"
    f"{_AS_CODE.format('# Short code that prints its results')}]"
)
# Without that sentence, they mostly send the same code again.
_AFTER_FAILURE = (
    "[That failed, and would fail again. Say in one sentence what caused the error and how to "
    "avoid it. Then write different code between <python> and </python>.]"
)
_AFTER_RESULTS = (
    "[Now answer my request from those results, in exactly the format that I asked for.]"
)
_METADATA = "truffle_text_calls"


def recovered(response: m.ModelResponse, model_name: str) -> m.ModelResponse | None:
    """None if its text holds no call. One in a code block or within a sentence is a quotation."""
    text = response.text or ""
    calls = [found for found in _FENCE_OR_CALL.finditer(text) if found.lastgroup]
    if response.tool_calls or not calls:
        return None
    parts: list[m.ModelResponsePart] = [p for p in response.parts if not isinstance(p, m.TextPart)]
    if said := text[: calls[0].start()].strip():
        parts.append(m.TextPart(said))
    # What follows a call is dropped: the model wrote it without having seen the result.
    parts += map(_call, calls)
    metadata = {**(response.metadata or {}), _METADATA: model_name}
    return replace(response, parts=parts, metadata=metadata)


def as_written(messages: Sequence[m.ModelMessage], model_name: str) -> list[m.ModelMessage]:
    """For the model that wrote them. Any other gets ordinary calls and results."""
    fitted: list[m.ModelMessage] = []
    ids: set[str] = set()
    for message in messages:
        if isinstance(message, m.ModelRequest):
            fitted.append(replace(message, parts=[_result(part, ids) for part in message.parts]))
        elif (message.metadata or {}).get(_METADATA) == model_name:
            ids |= {call.tool_call_id for call in message.tool_calls}
            texts = filter(None, [message.text, *map(_text, message.tool_calls)])
            fitted.append(replace(message, parts=[m.TextPart("\n".join(texts))]))
        else:
            fitted.append(message)
    return fitted


def with_reminders(messages: Sequence[m.ModelMessage]) -> list[m.ModelMessage]:
    """A small model heeds only what comes last. Without these, SmolLM3 makes its figures up."""
    reminded, reminder = list(messages), _AFTER_PROMPT
    for n, message in enumerate(messages):
        if not isinstance(message, m.ModelRequest):
            reminder = _AFTER_PROMPT
            continue
        outcomes = [part.metadata for part in message.parts if isinstance(part, m.ToolReturnPart)]
        if outcomes:
            reminder = _AFTER_FAILURE if "failed" in outcomes else _AFTER_RESULTS
        elif reminder is not _AFTER_FAILURE:  # Which also goes after a warning of a repeat.
            reminder = _AFTER_PROMPT
        reminded[n] = replace(message, parts=[*message.parts, m.UserPromptPart(reminder)])
    return reminded


def _call(found: re.Match[str]) -> m.ToolCallPart:
    if not (text := found["call"]):
        return m.ToolCallPart("python", json.dumps({"code": found["code"].strip()}))
    try:
        call = decode_json(text)
        return m.ToolCallPart(str(call["name"]), json.dumps(call.get("arguments", {})))
    except (ValueError, LookupError, TypeError):
        # As its arguments, the broken text gets the usual answer to broken JSON.
        name = _NAME.search(text)
        return m.ToolCallPart(name[1] if name else "", text.strip())


def _text(call: m.ToolCallPart) -> str:
    match call.tool_name, call.args:
        case "python", {"code": str(code), **others} if not others:
            return _AS_CODE.format(code)
    written = json.dumps({"name": call.tool_name, "arguments": call.args}, ensure_ascii=False)
    return f"{_START}\n{written}\n{_END}"


def _result(part: m.ModelRequestPart, ids: set[str]) -> m.ModelRequestPart:
    if not isinstance(part, m.ToolReturnPart) or part.tool_call_id not in ids:
        return part
    return m.UserPromptPart(f"<tool_response>\n{part.model_response_str()}\n</tool_response>")
