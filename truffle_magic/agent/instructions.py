"""The system prompt. It is short, for small models, and stable, for prompt caches."""

import os
from collections.abc import Mapping

from truffle_magic.core.text import clean
from truffle_magic.core.tool import AnyTool

_ROLE = "You help a data scientist with their work. Answer briefly, in Markdown."
_WITH_TOOLS = (
    "Do what they ask by calling tools, and go on until all of it is done. Look up what you do "
    "not know. If a call fails, fix the cause and try again. Check your work, and report only "
    "what the results show."
)
_FENCE = (
    "You may write only in the project and in temporary folders. To ask the user for another "
    "folder, set writes_outside to it (/ for sudo). Set irreversible if restoring files would not "
    "take a call back, as with DROP TABLE on a server, git push or deleting from a bucket."
)


def instructions_for(tools: Mapping[str, AnyTool], *extra: str, is_fenced: bool = False) -> str:
    try:
        folder = f"The working folder is {os.getcwd()}."
    except FileNotFoundError:
        folder = "The working folder has been removed."
    of_tools = [tool.traits.instructions for tool in tools.values()]
    if is_fenced and any(tool.traits.runs for tool in tools.values()):
        of_tools.append(_FENCE)
    parts = [_ROLE, _WITH_TOOLS * bool(tools), *of_tools, folder, *extra]
    return clean("\n\n".join(part for part in parts if part))
