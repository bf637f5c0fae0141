"""From the NAME of ``acp:NAME`` to a program."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from string import Template
from typing import Any

from pydantic import ValidationError

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_path
from truffle_magic.core.text import one_line
from truffle_magic.process.backends.local import environment
from truffle_magic.tools.mcp.setting import Program


@dataclass(frozen=True)
class Known:
    argv: Sequence[str]
    package: str
    login: str
    state: Sequence[str]
    """Where it keeps its login and its sessions."""
    sandbox_off: tuple[str, str] | None = None
    """It has a sandbox that mounts folders, which our fence forbids. This variable turns it off."""


KNOWN = {
    "claude": Known(
        ["claude-agent-acp"],
        "@agentclientprotocol/claude-agent-acp",
        "claude /login",
        ["$CLAUDE_CONFIG_DIR", "$HOME/.claude.json", "$XDG_STATE_HOME/claude"],
    ),
    "codex": Known(
        ["codex-acp"],
        "@agentclientprotocol/codex-acp",
        "codex login",
        ["$CODEX_HOME"],
        sandbox_off=("INITIAL_AGENT_MODE", "agent-full-access"),
    ),
    "gemini": Known(["gemini", "--acp"], "@google/gemini-cli", "gemini", ["$HOME/.gemini"]),
    "opencode": Known(
        ["opencode", "acp"],
        "opencode-ai",
        "opencode auth login",
        [f"$XDG_{kind}_HOME/opencode" for kind in ("CACHE", "CONFIG", "DATA", "STATE")],
    ),
    "qwen": Known(["qwen", "--acp"], "@qwen-code/qwen-code", "qwen", ["$HOME/.qwen"]),
}
_USUAL_FOLDERS = {
    "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex",
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


class _Entry(Program):
    writable: Sequence[str | PurePath] = ()


@dataclass(frozen=True)
class Agent:
    name: str
    argv: list[str]
    own_env: Mapping[str, str] = field(repr=False)
    state: list[str]
    """It may write there, and undo leaves that alone."""
    way_to_log_in: str
    has_sandbox: bool
    """That takes the place of our fence."""

    def __str__(self) -> str:
        return f"acp:{self.name}"


def agent_named(name: str, entries: Mapping[str, Any]) -> Agent:
    """`entries` are those of ``Truffle.acp_agents``."""
    entry = _entry(name, entries)
    env = environment(entry.env)
    programs = {PurePath(word).stem for word in entry.argv}
    known = KNOWN.get(name) or next((k for k in KNOWN.values() if k.argv[0] in programs), None)
    if not (program := shutil.which(entry.argv[0], path=env["PATH"])):
        way_out = f"Install it with npm install -g {known.package}, or give" if known else "Give"
        raise TruffleError(
            f"acp:{name} needs the program {one_line(entry.command, 200)}, which was not found. "
            f"{way_out} its path as the command in Truffle.acp_agents, and the rest as args."
        )
    home = env.get("HOME") or os.path.expanduser("~")
    folders = {key: env.get(key) or f"{home}/{usual}" for key, usual in _USUAL_FOLDERS.items()}
    state = [Template(each).substitute(folders, HOME=home) for each in known.state] if known else []
    state += [os.path.expanduser(each) for each in entry.writable]
    login = f"Run {known.login} in a terminal" if known else "Log in with its own command"
    argv = [os.path.abspath(program), *entry.args]
    has_sandbox = bool(known and known.sandbox_off and known.sandbox_off not in env.items())
    return Agent(
        name, argv, entry.env, list(map(real_path, state)), f"{login}, and try again.", has_sandbox
    )


def _entry(name: str, entries: Mapping[str, Any]) -> _Entry:
    if name not in entries and name not in KNOWN:
        names = ", ".join(map(str, {**KNOWN, **entries}))
        raise TruffleError(
            f"There is no agent {one_line(name, 60)!r}. After acp:, write one of {names}, "
            "or add yours to Truffle.acp_agents."
        )
    entry = entries.get(name, {})
    if name in KNOWN and isinstance(entry, Mapping):
        entry = {"command": KNOWN[name].argv[0], "args": KNOWN[name].argv[1:], **entry}
    try:
        return _Entry.model_validate(entry)
    except ValidationError as error:  # Its text would quote a value, which may be a key.
        fields = [f" ({one_line(str(each), 40)})" for each in error.errors()[0]["loc"][:1]]
    raise TruffleError(
        f"Truffle.acp_agents[{name!r}] is not valid{''.join(fields)}. Give a dict with a command, "
        "and if needed the lists args and writable, and the dict env, all of strings."
    )
