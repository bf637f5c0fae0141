"""Estimates a request's size, for a server that would not say that it is too large."""

import json
import re

from pydantic_ai import messages as m

from truffle_magic.models import vision
from truffle_magic.models.replier import Request

# Not a count of characters: most open models spend a token on each digit of a table.
_TOKEN = re.compile(
    r"[A-Z]?[a-z]{1,8}|[A-Z]{1,3}|[!-/:-@\[-`{-~]{1,3}|[\x80-\u07ff]{1,2}|\s{2,16}| (?=\d)|[^ ]"
)
_PER_IMAGE = 800
_PER_PART = 8
_TOOLS_PREAMBLE = 100


def in_text(text: str) -> int:
    return _TOKEN.subn("", text)[1]


def in_request(request: Request) -> int:
    texts = [request.instructions]
    for tool in request.tools:
        texts.append(f"{tool.name} {tool.description} {json.dumps(tool.parameters_json_schema)}")
    thoughts: list[str] = []
    for part in (part for message in request.messages for part in message.parts):
        if isinstance(part, m.UserPromptPart):
            thoughts.clear()  # Chat templates leave out the thinking of earlier turns.
            texts.append(part.content if isinstance(part.content, str) else "")
        elif isinstance(part, m.ThinkingPart):
            thoughts.append(part.content)
        elif isinstance(part, m.TextPart):
            texts.append(part.content)
        elif isinstance(part, m.ToolCallPart):
            texts.append(f"{part.tool_name} {part.args_as_json_str()}")
        elif isinstance(part, m.ToolReturnPart):
            texts.append(part.model_response_str())
    images = sum(_PER_IMAGE for _ in vision.images_in(request.messages))
    frames = _TOOLS_PREAMBLE + _PER_PART * len(request.tools) if request.tools else 0
    return sum(in_text(text) + _PER_PART for text in texts + thoughts) + images + frames
