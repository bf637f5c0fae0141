"""The built-in tools, one to a file."""

from collections.abc import Collection, Mapping

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.tool import AnyTool, Tool
from truffle_magic.core.traits import READS


def built_in_tools() -> dict[str, AnyTool]:
    # Imported on demand, so that a shell cell does not pay for the file tools.
    from truffle_magic.tools import agent, bash, edit, find, grep, ls, read, write

    tools: list[AnyTool] = [read.read, write.write, edit.edit, ls.ls, find.find, grep.grep]
    return {tool.name: tool for tool in [*tools, bash.bash, agent.agent]}


def choose_tools(
    available: Mapping[str, AnyTool], wanted: Collection[str] | None
) -> dict[str, AnyTool]:
    """All that are available if `wanted` is None."""
    for name in wanted or ():
        if name not in available:
            known = ", ".join(available)
            raise TruffleError(f"There is no tool named {name!r}. The tools are: {known}.")
    return {name: available[name] for name in (available if wanted is None else wanted)}


def only_reading(tools: Mapping[str, AnyTool]) -> dict[str, AnyTool]:
    kept: dict[str, AnyTool] = {}
    for name, tool in tools.items():
        if tool.read_only:
            kept[name] = tool
        elif form := tool.traits.read_only_form:
            kept[name] = Tool(form, READS)
    return kept
