"""The two arguments with which a model asks for the user's yes, and what a call means to do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai.tools import ToolDefinition

from truffle_magic.core.tool import AnyTool, Intent

_ARGUMENTS = {"writes_outside": {"type": "string"}, "irreversible": {"type": "boolean"}}


def with_consent_arguments(tool: AnyTool, definition: ToolDefinition) -> ToolDefinition:
    if not tool.traits.runs:
        return definition
    schema = definition.parameters_json_schema
    properties = schema["properties"] | _ARGUMENTS
    return replace(definition, parameters_json_schema=schema | {"properties": properties})


def split_intent(tool: AnyTool, arguments: Mapping[str, Any]) -> tuple[Intent, dict[str, Any]]:
    """Also returns the tool's own arguments."""
    ours = {name: arguments.get(name) for name in _ARGUMENTS if tool.traits.runs}
    own = {name: value for name, value in arguments.items() if name not in ours}
    outside = ours.get("writes_outside")
    intent = Intent(
        text="\n".join(map(str, own.values())),
        runs_command=tool.traits.runs == "commands",
        outside=outside.replace("\0", "").strip() if isinstance(outside, str) else "",
        irreversible=str(ours.get("irreversible") or "false").lower() != "false",
    )
    return intent, own
