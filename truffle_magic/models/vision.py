"""Leaves out the images that a model refuses, so that one picture cannot end a conversation.

What was refused is noted on the model's replies. So it lasts as long as the conversation does, is
saved with it, and does not hold for another model.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)

from truffle_magic.models import faults, servers

EVERY_IMAGE = "*"
_NOTE = "[An image is left out here, because this model does not take it.]"
_METADATA = "truffle_refused_images"
_TAKES_NONE = re.compile(
    r"multi-?modal|mmproj|content must be a string|image input|not support (image|vision)s?\b(?! f)"
    r"|image_url\W+(is only supported|is not supported|expected)|content part type",
    re.IGNORECASE,
)
_ABOUT_IMAGES = re.compile(r"image|\bvision\b", re.IGNORECASE)


def images_in(messages: Sequence[ModelMessage]) -> Iterator[BinaryContent]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, UserPromptPart | ToolReturnPart) and isinstance(part.content, list):
            yield from (item for item in part.content if isinstance(item, BinaryContent))


def refused_before(messages: Sequence[ModelMessage], model_name: str) -> set[str]:
    notes = ((message.metadata or {}).get(_METADATA, {}) for message in messages)
    return {identifier for note in notes for identifier in note.get(model_name, [])}


def refused_by(error: Exception, sent: Sequence[ModelMessage]) -> set[str]:
    """The images to try without: all, the oldest of too many, or the newest if one is bad."""
    status = faults.status_of(error)
    # vLLM's words for an overflow mention images. Only a 413 may really be about one.
    if status in (401, 403, 429) or (status != 413 and faults.is_overflow(error)):
        return set()
    words = faults.words_of(error)
    groups = [ids for message in sent if (ids := [i.identifier for i in images_in([message])])]
    if not groups:
        return set()
    for server in servers.SERVERS:
        if server.too_many_images and (found := re.search(f"(?i){server.too_many_images}", words)):
            most = int(found[1]) if found.groups() else server.most_images
            return _oldest([identifier for group in groups for identifier in group], most)
    if _TAKES_NONE.search(words):
        return {EVERY_IMAGE}
    return set(groups[-1]) if _ABOUT_IMAGES.search(words) else set()


def _oldest(identifiers: list[str], most: int | None) -> set[str]:
    """Those beyond the number that the server takes, and at least one."""
    if most == 0:
        return {EVERY_IMAGE}
    # One that was shown again is as new as its latest copy.
    newest_first = list(dict.fromkeys(reversed(identifiers)))
    return set(newest_first[min(most or len(newest_first), len(newest_first) - 1) :])


def noting(response: ModelResponse, model_name: str, refused: set[str]) -> ModelResponse:
    note = {_METADATA: {model_name: sorted(refused)}}
    return replace(response, metadata={**(response.metadata or {}), **note})


def is_among(image: BinaryContent, refused: set[str]) -> bool:
    return EVERY_IMAGE in refused or image.identifier in refused


def without(refused: set[str], message: ModelMessage) -> ModelMessage:
    if not refused or not isinstance(message, ModelRequest):
        return message
    parts = list(message.parts)
    for n, part in enumerate(parts):
        if isinstance(part, UserPromptPart | ToolReturnPart) and isinstance(part.content, list):
            items = [
                _NOTE if isinstance(item, BinaryContent) and is_among(item, refused) else item
                for item in part.content
            ]
            # One string, since some servers for text alone take no list of parts.
            only_text = all(isinstance(item, str) for item in items)
            holder: Any = part
            parts[n] = replace(holder, content="\n".join(map(str, items)) if only_text else items)
    return replace(message, parts=parts)
