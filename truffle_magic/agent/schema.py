"""Describes a tool to the model, and checks what the model sends back."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import pydantic_ai
from pydantic import ValidationError
from pydantic_ai.tools import ToolDefinition

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.nesting import decode_json
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import AnyTool
from truffle_magic.models.schemas import rooted

Check = Callable[[dict[str, Any]], Any]

_described: WeakKeyDictionary[object, tuple[ToolDefinition, Check]] = WeakKeyDictionary()


def definition_of(tool: AnyTool) -> ToolDefinition:
    return _description_of(tool)[0]


def checked_arguments(tool: AnyTool, arguments: dict[str, Any]) -> dict[str, Any]:
    return dict(validate(_description_of(tool)[1], arguments, tool.name))


def validate(check: Check, arguments: dict[str, Any], name: str) -> Any:
    try:
        return check(arguments)
    except ValidationError as error:
        rejected = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
    # Small models send null for what they leave out, and an array or an object as a JSON string.
    decoded = {k: v for k, v in arguments.items() if v is not None or k not in rejected}
    for key, value in arguments.items():
        if key in rejected and isinstance(value, str):
            with suppress(ValueError):
                decoded[key] = decode_json(value)
    try:
        return check(decoded)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()
        )
    raise TruffleError(f"Invalid arguments for {name}. {one_line(problems)}. Send the call again.")


def _description_of(tool: AnyTool) -> tuple[ToolDefinition, Check]:
    key = tool.function.__code__ if tool.traits.made_per_turn else tool
    if key not in _described:
        _described[key] = _build(tool)
    return _described[key]


def _build(tool: AnyTool) -> tuple[ToolDefinition, Check]:
    if tool.json_schema is not None:
        definition = ToolDefinition(
            name=tool.name,
            description=tool.__doc__,
            parameters_json_schema={"type": "object", "properties": {}, **rooted(tool.json_schema)},
        )
        return definition, dict
    try:
        described = pydantic_ai.Tool(_without_hidden_parameters(tool), name=tool.name, strict=False)
    except Exception as error:
        cause = one_line(str(error).partition(". ")[0])
        removal = advice(cell="del the tool", script="leave it out")
        raise TruffleError(
            f"The tool {tool.name} cannot be described to a model ({cause}). "
            f"Give its parameters types that JSON can hold, such as list[str], or {removal}."
        ) from None
    definition = described.tool_def
    if not tool.traits.users_code:
        schema = definition.parameters_json_schema
        properties = {name: _brief(each) for name, each in schema.get("properties", {}).items()}
        definition = replace(definition, parameters_json_schema=schema | {"properties": properties})
    return definition, described.function_schema.validator.validate_python


def _brief(parameter: dict[str, Any]) -> dict[str, Any]:
    """Every request holds it, and that it is not required says as much as an empty default."""
    if parameter.get("default", True):
        return parameter
    brief = {key: value for key, value in parameter.items() if key != "default"}
    match brief:
        case {"anyOf": [kind, {"type": "null"}], **rest}:
            return {**kind, **rest}
    return brief


def _without_hidden_parameters(tool: AnyTool) -> Any:
    shown = [p for p in tool.parameters if p.name not in tool.hidden_names]
    if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in shown):
        raise TypeError("a model can pass arguments only by name")

    @functools.wraps(tool.function)
    def stand_in() -> None: ...

    vars(stand_in)["__signature__"] = inspect.Signature(shown)
    stand_in.__annotations__ = {p.name: p.annotation for p in shown if p.annotation is not p.empty}
    return stand_in
