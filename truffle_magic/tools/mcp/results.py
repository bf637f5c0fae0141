"""Turns what a server returned into a result that is within the limits and safe to send."""

import base64
import json

from mcp import types

from truffle_magic.core.errors import TruffleError, setting
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Image, Result
from truffle_magic.core.text import clean, head, too_long_note, with_notes
from truffle_magic.files.images import image_result
from truffle_magic.secrets.masking import Secrets

_MOST_IMAGES = 10


def result_of(reply: types.CallToolResult, limits: Limits, secrets: Secrets) -> Result:
    texts: list[str] = []
    images: list[Image] = []
    if reply.structured_content is not None and not any(b.type == "text" for b in reply.content):
        texts.append(json.dumps(reply.structured_content, ensure_ascii=False))
    for block in reply.content:
        part = _part(block, limits.max_image_bytes - sum(len(image.data) for image in images))
        if len(images) + len(part.images) > _MOST_IMAGES:
            part = Result(f"An image was left out: one result may hold {_MOST_IMAGES}.")
        texts.append(part.text)
        images += part.images
    text = secrets.mask(clean("\n".join(texts)))
    kept = head(text, limits)
    return Result(
        with_notes(kept, too_long_note(text) if len(kept) < len(text) else ""),
        images=tuple(images),
        failed=reply.is_error,
    )


def _part(block: types.ContentBlock, room: int) -> Result:
    match block:
        case types.TextContent():
            return Result(block.text)
        case types.ImageContent():
            return _image(block.data, room)
        case types.ResourceLink():
            return Result(with_notes(f"{block.name}: {block.uri}", block.description or ""))
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return Result(f"{resource.uri}:\n{resource.text}")
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            if (blob.mime_type or "").startswith("image/"):
                return _image(blob.blob, room)
            return Result(f"{blob.uri} was left out: it is {blob.mime_type or 'binary'} data.")
    return Result(f"Some {block.type} content was left out: only text and images are passed on.")


def _image(encoded: str, room: int) -> Result:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return Result("An image was left out: it is not valid base64.")
    if len(data) > room:
        return Result(
            f"An image of {len(data):,} bytes was left out: it would take this result past "
            f"{setting('max_image_bytes')}. Ask for a smaller one."
        )
    try:
        return image_result(data, "Attachment")
    except TruffleError as error:
        # Its way out is meant for a file.
        return Result(f"An image was left out. {str(error).partition('. ')[0]}.")
