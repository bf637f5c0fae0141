"""The system prompt. It is short, for small models, and stable, for prompt caches."""

import os
from collections.abc import Mapping

from truffle_magic.core.text import clean
from truffle_magic.core.tool import AnyTool

_BASE = (
    "You help a data scientist with their work. Use the tools to look before you act, and to check "
    "what you did. Answer briefly, in Markdown."
)


def instructions_for(tools: Mapping[str, AnyTool], *extra: str) -> str:
    try:
        folder = f"The working folder is {os.getcwd()}."
    except FileNotFoundError:
        folder = "The working folder has been removed."
    parts = [_BASE, *(tool.traits.instructions for tool in tools.values()), folder, *extra]
    return clean("\n\n".join(part for part in parts if part))
