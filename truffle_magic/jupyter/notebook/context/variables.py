"""Which variables are new, changed or gone, and which of them to tell when not all fit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import clip, plural
from truffle_magic.jupyter.notebook.context.literals import known_base, listing
from truffle_magic.jupyter.notebook.context.tables import READERS
from truffle_magic.jupyter.notebook.context.values import Detail, describe, stamp
from truffle_magic.jupyter.notebook.sendable import sendable, size

_DETAILS = {"schema": Detail(columns=800), "full": Detail(columns=800, rows=3, value=200)}
_LINE_BYTES = 2_200
_GONE_BYTES = 400
_NOTE_BYTES = 120
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Known:
    """The namespace at the last briefing. It holds none of the values."""

    level: str = ""
    stamps: Mapping[str, int] = field(default_factory=dict)
    told: frozenset[str] = frozenset()
    """Those that the model has ever been told of."""
    left_out: frozenset[str] = frozenset()
    """Those whose present state did not fit. They wait until they are named, or change again."""


def user_variables(shell: InteractiveShell) -> dict[str, object]:
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in list(shell.user_ns.items())
        if type(name) is str and not (name in hidden and hidden[name] is value)
    }


def variables_section(
    namespace: Mapping[str, object],
    known: Known,
    level: str,
    texts: Sequence[str],
    secrets: Secrets,
    max_bytes: int,
) -> tuple[list[str], Known]:
    """`texts` are the prompt and the cells: a variable that an earlier one names goes first."""
    # A stamp takes time, and tells only what the model's description of a variable has missed.
    stamps = {
        name: stamp(value) if name in known.told else id(value)
        for name, value in namespace.items()
        if name[:1] != "_"
    }
    before = known.stamps if known.level == level else {}
    mentioned = {w: n for n, text in reversed(list(enumerate(texts))) for w in _WORD.findall(text)}
    due = [
        name
        for name in stamps
        if stamps[name] != before.get(name) or (name in known.left_out and name in mentioned)
    ]

    def rank(name: str) -> tuple[bool, int, bool]:
        value = namespace[name]
        is_module = issubclass(type(value), ModuleType)
        return is_module, mentioned.get(name, len(texts)), not known_base(value, READERS)

    gone = sorted(known.told - stamps.keys())
    ending = [f"Gone: {listing(map(_shown, gone), len(gone), 300)}"] if gone else []
    ending = [sendable(line, secrets, _GONE_BYTES) for line in ending]
    room = max_bytes - _NOTE_BYTES - sum(map(size, ending))
    lines: dict[str, str] = {}
    newest_first = due[::-1]
    for name in sorted(newest_first, key=rank):
        description = describe(namespace[name], _DETAILS[level])
        line = sendable(f"{_shown(name)}: {description}", secrets, _LINE_BYTES)
        if (room := room - size(line) - 1) < 0:
            break
        lines[name], stamps[name] = line, stamp(namespace[name])

    section = []
    for heading, was_told in (("New variables:", False), ("Changed variables:", True)):
        if group := [lines[n] for n in due if n in lines and (n in known.told) == was_told]:
            section += [heading, *group]
    if count := len(due) - len(lines):
        section.append(f"({plural(count, 'more new or changed variable')} left out.)")
    told = (known.told & stamps.keys()) | lines.keys()
    left_out = (known.left_out & stamps.keys() | set(due)) - lines.keys()
    return section + ending, Known(level, stamps, frozenset(told), frozenset(left_out))


def _shown(name: str) -> str:
    return clip(name, 80) if name.isidentifier() else repr(clip(name, 80))
