"""Which tools a cell's agent gets."""

from argparse import Namespace

from truffle_magic.core.tool import AnyTool, Tool
from truffle_magic.jupyter.cell import Cell
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.python.tool import python_tool
from truffle_magic.jupyter.session import Session
from truffle_magic.tools import built_in_tools, choose_tools


async def tools_for(
    session: Session, cell: Cell, flags: Namespace, changes: Changes
) -> dict[str, AnyTool]:
    settings = session.settings
    available = {"python": python_tool(cell, changes), **built_in_tools()}
    # By type, not isinstance, which would wake a lazy proxy. Sorted, for a stable prompt prefix.
    own = [value for value in list(session.shell.user_ns.values()) if type(value) is Tool]
    available |= {tool.name: tool for tool in sorted(own, key=lambda tool: tool.name)}
    names = settings.tools if flags.tools is None else flags.tools.replace(",", " ").split()
    read_only = flags.read_only or settings.read_only
    wants_more = not read_only if names is None else not available.keys() >= set(names)
    # Once there have been servers, an empty setting has to end them.
    if wants_more and (settings.mcp_servers or "mcp" in vars(session)):
        available |= await session.mcp.tools(settings.mcp_servers, cell.transcript.apply)
    tools = choose_tools(available, names)
    if read_only:
        return {name: tool for name, tool in tools.items() if tool.read_only}
    return tools
