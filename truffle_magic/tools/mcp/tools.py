"""Makes a server's tools into ours, with names, schemas and results that providers accept."""

# No postponed annotations here: `Tool` finds the `Call` parameter by its class.
import base64
import hashlib
import json
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

from mcp import types

from truffle_magic.core.errors import setting
from truffle_magic.core.limits import Limits
from truffle_magic.core.nesting import decode_json
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image, Result
from truffle_magic.core.text import clean, head, map_strings, shorten, too_long_note, with_notes
from truffle_magic.core.tool import AnyTool, Call, Tool
from truffle_magic.core.traits import Traits
from truffle_magic.files.images import UnusableImage, image_result
from truffle_magic.secrets.masking import Secrets
from truffle_magic.tools.mcp.masking import secrets_of
from truffle_magic.tools.mcp.server import Server
from truffle_magic.tools.mcp.setting import Address

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 4_000
_COMBINERS = ("allOf", "anyOf", "oneOf")
_MOST_IMAGES = 10


def tools_of(servers: Iterable[tuple[Server, Address]]) -> dict[str, AnyTool]:
    tools: dict[str, AnyTool] = {}
    for server, address in servers:
        secrets = secrets_of(address)
        for _, listed in sorted(server.tools.items()):
            name = safe_name(server.name, listed.name, tools)
            tools[name] = _tool(name, listed, server, address, secrets)
    return tools


def safe_name(server: str, tool: str, taken: Container[str]) -> str:
    """SERVER-TOOL. No function's name has a hyphen, so this can shadow no other tool."""
    name = re.sub(r"[^a-zA-Z0-9_-]|^(?=[0-9-])", "_", f"{server}-{tool}")
    while len(name) > _LONGEST_NAME or name in taken:
        digest = hashlib.sha256(ascii((server, tool, name)).encode()).hexdigest()[:8]
        name = f"{name[: _LONGEST_NAME - 9]}-{digest}"
    return name


def object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers refuse a whole request unless each schema is a plain object at its top.

    That may allow more than the server does, but the server checks each call itself.
    """
    branches = [b for key in _COMBINERS if isinstance(schema.get(key), list) for b in schema[key]]
    properties: dict[str, Any] = {}
    for part in (*branches, schema):
        if isinstance(part, dict) and isinstance(part.get("properties"), dict):
            properties |= part["properties"]
    rest = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "not", "enum")}
    return rest | {"type": "object", "properties": properties}


def _tool(
    name: str, listed: types.Tool, server: Server, address: Address, secrets: Secrets
) -> AnyTool:
    def safe(text: str) -> str:
        return secrets.mask(clean(text))

    schema = object_schema(map_strings(safe, listed.input_schema))

    # The odd name leaves `call` free for the server's own parameters.
    async def function(*, _truffle_call: Call, **arguments: Any) -> Result:
        def show(status: str) -> None:
            _truffle_call.report(lambda: Result(status=status))

        decoded = {k: _decoded(v, schema["properties"].get(k)) for k, v in arguments.items()}
        reply = await server.call(address, listed.name, decoded, show)
        return await off_loop(lambda: result_of(reply, _truffle_call.limits, secrets))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = shorten(safe(listed.description or listed.name), _LONGEST_DESCRIPTION)
    instructions = shorten(safe(server.instructions), _LONGEST_DESCRIPTION)
    if instructions:
        instructions = f"The MCP server {safe(server.name)} says of its tools:\n{instructions}"
    # Never read-only: readOnlyHint is the server's own claim, and would get a call past --ask.
    return Tool(function, Traits(instructions=instructions), schema)


def _decoded(value: object, schema: object) -> object:
    """Small models send an array or an object as a JSON string."""
    is_nested = isinstance(schema, dict) and schema.get("type") in ("array", "object")
    if is_nested and isinstance(value, str):
        with suppress(ValueError):
            return decode_json(value)
    return value


def result_of(reply: types.CallToolResult, limits: Limits, secrets: Secrets) -> Result:
    texts: list[str] = []
    images: list[Image] = []
    said = [block.text for block in reply.content if isinstance(block, types.TextContent)]
    data = _unsaid(reply.structured_content, said)
    if data and not said:
        texts.append(data)
    for block in reply.content:
        part = _part(block, limits.max_image_bytes - sum(len(image.data) for image in images))
        if len(images) + len(part.images) > _MOST_IMAGES:
            part = Result(f"An image was left out: one result may hold {_MOST_IMAGES}.")
        texts.append(part.text)
        images += part.images
    text = _capped("\n".join(texts), limits, secrets)
    # As a note, since recordings hold a hash of the text alone.
    notes = (_capped(data, limits, secrets),) if data and said else ()
    return Result(text, images=tuple(images), failed=reply.is_error, notes=notes)


def _capped(text: str, limits: Limits, secrets: Secrets) -> str:
    text = secrets.mask(clean(text))
    kept = head(text, limits)
    return with_notes(kept, too_long_note(text) if len(kept) < len(text) else "")


def _unsaid(data: object, said: list[str]) -> str:
    """The structured content as JSON, unless the text repeats it, as the protocol advises."""
    if data is None:
        return ""
    decoded = [_decoded(text, {"type": "object"}) for text in said]
    # The SDKs wrap what is not an object, and give each item of a list a block of its own.
    inner = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    if said and (data in decoded or inner in (*said, *decoded, said, decoded)):
        return ""
    return json.dumps(data, ensure_ascii=False)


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
    except UnusableImage as error:
        # Its way out is meant for a file.
        return Result(f"An image was left out. {error.cause}")
