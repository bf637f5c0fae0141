"""What Tab offers on a magic's line. Nothing here waits for the network."""

import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.jupyter.magics.flags import Flags
from truffle_magic.jupyter.magics.grammar import cell_flags, subcommands
from truffle_magic.jupyter.session import Session
from truffle_magic.models.ways_in import PROVIDERS

_WORD = re.compile(r"""(?:[^\s'"]|'[^']*'?|"[^"]*"?)+""")
_MAX_PATHS = 500
_MAX_SSH_INCLUDES = 4
_TOOLS_OF_A_NOTEBOOK = ("jobs", "notebook", "python")


def suggestions(session: Session, magic: str, line: str) -> tuple[str, list[str]]:
    """The end of `line` that is to be replaced, and what could replace it."""
    *before, typed = _WORD.findall(line + "\0")  # So that there is a last word, even if empty.
    typed = typed[:-1]
    if magic == "%config":
        return line, _starting(line, _models(session, line))
    if magic != "%truffle":
        flags = cell_flags(magic.lstrip("%"))
    elif not before:
        return typed, _starting(typed, [*subcommands(), *(["--help"] if typed else [])])
    elif (name := before.pop(0)) in subcommands():
        flags = subcommands()[name]
    else:
        return typed, []
    with suppress(OSError, ValueError, TruffleError):  # Tab has no place to show a fault.
        return _within(session, flags, before, typed)
    return typed, []


def _within(session: Session, flags: Flags, before: list[str], typed: str) -> tuple[str, list[str]]:
    flag, positionals = "", 0
    for word in before:
        positionals += not (flag or word.startswith("-"))
        flag = word if not flag and flags.takes_value.get(word) else ""
    if positionals and flags.prog == "%%agent":  # The prompt has begun.
        return typed, []
    if not flag and "=" in typed and flags.takes_value.get(typed.partition("=")[0]):
        flag, _, typed = typed.partition("=")
    if not flag and (typed.startswith("-") or flags.prog.startswith("%%")):
        return typed, _starting(typed, [*flags.takes_value, "--help"])
    if not (action := flags.actions.get(flag or positionals)):
        return typed, []
    if action.metavar == "A,B":
        *chosen, typed = re.split(r"""[,\s'"]""", typed)
        return typed, _starting(typed, set(_tools(session)) - set(chosen))
    start = re.sub("['\"]", "", typed)
    values = action.choices or _values(session, flags.prog, flag or str(action.metavar), start)
    return typed, [_quoted(value, typed) for value in _starting(start, map(str, values))]


def _values(session: Session, prog: str, what: str, start: str) -> Iterable[str]:
    """`what` is a flag, or the name that the help gives to a word without one."""
    match what:
        case "-m" | "--model":
            return _models(session, start)
        case "PROVIDER":
            return [kind for kind in PROVIDERS if kind != "local" or prog != "%truffle login"]
        case "--on":
            return ["slurm", "ssh:", *(f"ssh:{host}" for host in _ssh_hosts())]
        case "--cwd":
            return [path for path in _paths(start) if path.endswith("/")]
        case "--log" | "--needs" | "--makes":
            return _paths(start)
        case "FILE":
            return ["off", *_paths(start)]
        case "--env":
            return [f"{name}=" for name in os.environ]
        case "--out" | "--job":
            return _variables(session, lambda kind: True)
        case "--var":
            return _variables(session, _can_be_passed)
        case "--as":
            return _variables(session, lambda kind: issubclass(kind, type))
        case "--keep":
            return _jobs(kept=True)
        case "JOB":
            return _jobs() if prog == "%truffle attach" else [*_jobs(), "all"]
        case "ID" | "--delete":
            from truffle_magic.store.saved import all_saved

            ids = [saved.id for saved in all_saved()]
            return [*ids, "all"] if what == "--delete" else ids
    return []


def _starting(start: str, words: Iterable[str]) -> list[str]:
    return sorted({word for word in words if word.startswith(start) and word.isprintable()})


def _quoted(value: str, typed: str) -> str:
    if not re.search(r"""[\s'"]""", typed + value):
        return value
    opened = typed[0] if typed.startswith(("'", '"')) else '"'
    quote = opened if opened not in value else "'\"".replace(opened, "")
    return quote + value + ("" if value.endswith("/") else quote)


def _models(session: Session, start: str) -> Iterator[str]:
    if isinstance(model := session.settings.model_in_force, str):
        yield model
    kind, colon, name = start.partition(":")
    if not colon:
        yield from (f"{kind}:" for kind in {*PROVIDERS, *session.listed_models, "acp"})
    elif kind == "acp":
        from truffle_magic.bridge.acp.agents import KNOWN

        yield from (f"acp:{each}" for each in {*KNOWN, *session.settings.acp_agents})
    elif kind == "local":
        paths = (path for path in _paths(name) if path.endswith(("/", ".gguf")))
        yield from (f"local:{each}" for each in ["default", *paths])
    elif kind in session.listed_models:
        yield from session.listed_models[kind]
    elif not (kind.startswith("openai") and os.environ.get("OPENAI_BASE_URL")):
        # Only if it is loaded already, since that takes seconds.
        yield from getattr(sys.modules.get("pydantic_ai.models"), "known_model_names", tuple)()


def _tools(session: Session) -> list[str]:
    from truffle_magic.core.tool import Tool
    from truffle_magic.tools import built_in_tools

    own = [value.name for value in list(session.shell.user_ns.values()) if type(value) is Tool]
    return [*built_in_tools(), *_TOOLS_OF_A_NOTEBOOK, *own, *session.listed_tools]


def _variables(session: Session, fits: Callable[[type], bool]) -> list[str]:
    """Judged by type alone, so as not to wake a lazy proxy."""
    names: dict[str, Any] = dict(session.shell.user_ns)
    shown = (name for name in names if name not in session.shell.user_ns_hidden)
    return [name for name in shown if not name.startswith("_") and fits(type(names[name]))]


def _can_be_passed(kind: type) -> bool:
    from numbers import Number

    return issubclass(kind, str | Number | os.PathLike)


def _jobs(*, kept: bool = False) -> list[str]:
    from truffle_magic.jobs import all_jobs

    return [job.name for job in all_jobs() if job.spec.keep or not kept]


def _paths(start: str) -> list[str]:
    folder, name = os.path.split(start)
    with suppress(OSError), os.scandir(os.path.expanduser(folder) or ".") as entries:
        fitting = (e for e in entries if e.name.startswith(name) and (name or e.name[0] != "."))
        names = (f"{e.name}/" if e.is_dir() else e.name for e in islice(fitting, _MAX_PATHS))
        return [os.path.join(folder, each) for each in names]
    return []


def _ssh_hosts(pattern: str = "config", depth: int = 0) -> Iterator[str]:
    """Those that the user's ssh configuration names."""
    for path in glob.glob(os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(pattern))):
        with suppress(OSError), open(path, errors="replace") as file:
            for key, words in re.findall(r"(?im)^\s*(host|include)[ \t=]+([^#\n]*)", file.read()):
                for word in words.replace('"', "").split():
                    if key.lower() == "host":
                        yield from re.findall(r"^\w[\w.-]*$", word)
                    elif depth < _MAX_SSH_INCLUDES:
                        yield from _ssh_hosts(word, depth + 1)
