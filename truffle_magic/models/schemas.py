"""Keeps an object at the top of a tool's schema, which is where providers look for it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic_ai.tools import ToolDefinition

_PREFIX = "#/$defs/"


def rooted(schema: dict[str, Any]) -> dict[str, Any]:
    """With a reference at its top written out."""
    definitions = schema.get("$defs", {})
    for _ in definitions:  # Each may refer to the next.
        if isinstance(target := definitions.get(_referred(schema)), dict):
            schema = {**target, **{key: value for key, value in schema.items() if key != "$ref"}}
    return schema


def fitted(tool: ToolDefinition, transformers: Iterable[Any]) -> ToolDefinition:
    """For some models, pydantic-ai turns any schema with a cycle into a bare reference."""
    schema = tool.parameters_json_schema
    if "$defs" not in schema or (acyclic := _without_cycles(schema)) == schema:
        return tool
    if any("$ref" in transformer(schema).walk() for transformer in transformers):
        return replace(tool, parameters_json_schema=acyclic)
    return tool


def _without_cycles(schema: dict[str, Any]) -> dict[str, Any]:
    definitions, done = schema["$defs"], dict[str, Any]()

    def visit(node: Any, path: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [visit(item, path) for item in node]
        if not isinstance(node, dict):
            return node
        if (name := _referred(node)) in path:
            is_object = definitions[name].get("type") == "object"
            shape = {"type": "object", "additionalProperties": True} if is_object else {}
            return {**shape, "description": f"Another {name}, of the same form."}
        if name in definitions and name not in done:
            done[name] = visit(definitions[name], (*path, name))
        return {key: visit(value, path) for key, value in node.items()}

    top = visit({key: value for key, value in schema.items() if key != "$defs"}, ())
    return {**top, "$defs": done}


def _referred(node: dict[str, Any]) -> str:
    return str(node.get("$ref", "")).removeprefix(_PREFIX)
