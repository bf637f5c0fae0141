"""Fits messages to the chat templates behind Chat Completions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pydantic_ai import messages as m

_AFTER_RESULTS = "(I have the results.)"


def with_images_after_results(message: m.ModelMessage) -> m.ModelMessage:
    """A tool's message holds only text.

    pydantic-ai moves the images too, but it turns the text into JSON, and explains what it did in a
    system message, which many templates refuse in mid-history.
    """
    if not isinstance(message, m.ModelRequest):
        return message
    parts, images = list(message.parts), list[Any]()
    for n, part in enumerate(parts):
        if isinstance(part, m.ToolReturnPart) and part.files:
            result: Any = part
            parts[n] = replace(result, content=part.model_response_str())
            images += [f"From the result of {part.tool_name}:", *part.files]
    return replace(message, parts=[*parts, m.UserPromptPart(images)]) if images else message


def alternating(messages: Sequence[m.ModelMessage]) -> list[m.ModelMessage]:
    """For a template that takes a user's message only at the start, or after the model's text."""
    fitted: list[m.ModelMessage] = []
    for are_requests, run in groupby(messages, key=lambda message: message.kind == "request"):
        if not are_requests:
            fitted += run
            continue
        parts: list[Any] = [part for message in run for part in message.parts]
        said = [part.content for part in parts if isinstance(part, m.UserPromptPart)]
        if results := [part for part in parts if not isinstance(part, m.UserPromptPart)]:
            fitted.append(m.ModelRequest(results))
        if results and said:
            fitted.append(m.ModelResponse([m.TextPart(_AFTER_RESULTS)]))
        if said:
            fitted.append(m.ModelRequest([m.UserPromptPart(_joined(said))]))
    return fitted


def _joined(said: list[Any]) -> Any:
    if all(isinstance(content, str) for content in said):
        return "\n\n".join(said)
    return [
        item for content in said for item in ([content] if isinstance(content, str) else content)
    ]
