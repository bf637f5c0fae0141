"""The system prompt, with ``AGENTS.md`` and skills. It is short, and stable for prompt caches."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from truffle_magic.agent.skills import file_named, find_skills, listing, start_of
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.text import TRUNCATED, clean, one_line, plural
from truffle_magic.core.tool import AnyTool, Call
from truffle_magic.files.paths import explained
from truffle_magic.tools.read import read

_ROLE = "You help a data scientist with their work. Answer briefly, in Markdown."
_WITH_TOOLS = (
    "Do what they ask by calling tools, and go on until all of it is done. Look up what you do "
    "not know, and never guess a figure: compute it. If a call fails, fix the cause and try again. "
    "Check your work, and report only what the results show."
)
_FENCE = (
    "You may write only in the project and in temporary folders. To ask the user for another "
    "folder, set writes_outside to it (/ for sudo). Set irreversible if restoring files would not "
    "take a call back, as with DROP TABLE on a server, git push or deleting from a bucket."
)
_NAME = "AGENTS.md"
_MAX_BYTES = 32 * KB
_MAX_FAULTS = 5


@dataclass(frozen=True)
class Guidance:
    text: str = ""
    """For the system prompt."""
    notice: str = ""


def instructions_for(tools: Mapping[str, AnyTool], *extra: str, is_fenced: bool = False) -> str:
    try:
        folder = f"The working folder is {os.getcwd()}."
    except FileNotFoundError:
        folder = "The working folder has been removed."
    of_tools = about_tools(tools, is_fenced=is_fenced)
    parts = [_ROLE, _WITH_TOOLS if tools else "", *of_tools, folder, *extra]
    return clean("\n\n".join(part for part in parts if part))


def about_tools(tools: Mapping[str, AnyTool], *, is_fenced: bool) -> list[str]:
    parts = [tool.traits.instructions for tool in tools.values()]
    if is_fenced and any(tool.traits.runs for tool in tools.values()):
        parts.append(_FENCE)
    return list(dict.fromkeys(filter(None, parts)))


def read_guidance(signal: AbortSignal, tools: Collection[AnyTool] = (read,)) -> Guidance:
    standing = _standing_instructions(signal)
    skills, faults = find_skills(signal) if read in tools else ([], [])
    listed, left_out = listing(skills)
    names = [skill.name for skill in skills if skill.of_project]
    found = (
        f"Found {plural(len(names), 'skill')} in the project: {one_line(', '.join(names), 200)}."
    )
    if len(faults) > _MAX_FAULTS:
        faults[_MAX_FAULTS:] = [f"Left out {plural(len(faults) - _MAX_FAULTS, 'more skill')} too."]
    notices = [standing.notice, found if names else "", *faults, left_out]
    text = "\n\n".join(filter(None, [standing.text, listed]))
    return Guidance(text, "\n".join(filter(None, notices)))


def _standing_instructions(signal: AbortSignal) -> Guidance:
    if not (found := file_named(Path(), _NAME)):
        return Guidance()
    name = found.name
    # A cloned repository could otherwise send any file of the user's to the model.
    if not os.path.realpath(name).startswith(os.path.join(os.path.realpath("."), "")):
        return Guidance(notice=f"{name} links to outside this folder, so it was not read.")
    try:
        text = read(name, signal=signal, call=Call(Limits(max_result_bytes=_MAX_BYTES))).text
        with explained("read", name):
            start_of(name, signal)
    except (TruffleError, ValueError) as error:
        return Guidance(notice=f"{name} was not read. {error}")
    part = "the start of " if TRUNCATED in text else ""
    return Guidance(f"From the project's {name}:\n{text}", f"Read {part}{name}.")
