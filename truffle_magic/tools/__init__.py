"""The built-in tools, one to a file."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.tool import AnyTool, Tool
from truffle_magic.core.tool import tool as tool_of


def built_in_tools() -> dict[str, AnyTool]:
    # Imported on demand, so that a shell cell does not pay for the file tools.
    from truffle_magic.tools import agent, bash, edit, find, grep, ls, read, write

    tools: list[AnyTool] = [read.read, write.write, edit.edit, ls.ls, find.find, grep.grep]
    return {tool.name: tool for tool in [*tools, bash.bash, agent.agent]}


def choose_tools(
    available: Mapping[str, AnyTool], wanted: Iterable[str | Callable[..., Any]] | None
) -> dict[str, AnyTool]:
    """Those that `wanted` gives, by name or as functions. All that are available if it is None."""
    if wanted is None:
        return dict(available)
    chosen: dict[str, AnyTool] = {}
    for item in [wanted] if isinstance(wanted, str) else wanted:
        if not isinstance(item, str):
            tool = item if isinstance(item, Tool) else tool_of(item)
            chosen[tool.name] = tool
        elif item in available:
            chosen[item] = available[item]
        else:
            known = ", ".join(available)
            raise TruffleError(f"There is no tool named {item!r}. The tools are: {known}.")
    return chosen
