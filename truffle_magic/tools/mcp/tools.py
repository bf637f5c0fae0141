"""Makes a server's tools into ours, with names and schemas that providers accept."""

# No postponed annotations here: `Tool` finds the `Call` parameter by its class.
import hashlib
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any

from mcp import types

from truffle_magic.core.nesting import decode_json
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.text import clean, map_strings, shorten
from truffle_magic.core.tool import AnyTool, Call, Tool
from truffle_magic.core.traits import Traits
from truffle_magic.secrets.masking import Secrets
from truffle_magic.tools.mcp.masking import secrets_of
from truffle_magic.tools.mcp.results import result_of
from truffle_magic.tools.mcp.server import Server
from truffle_magic.tools.mcp.setting import Address

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 4_000
_COMBINERS = ("allOf", "anyOf", "oneOf")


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
    # Never read-only: readOnlyHint is the server's own claim, and would get a call past --ask.
    return Tool(function, Traits(), schema)


def _decoded(value: object, schema: object) -> object:
    """Small models send an array or an object as a JSON string."""
    is_nested = isinstance(schema, dict) and schema.get("type") in ("array", "object")
    if is_nested and isinstance(value, str):
        with suppress(ValueError):
            return decode_json(value)
    return value
