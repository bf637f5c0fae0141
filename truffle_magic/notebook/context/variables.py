"""Which variables are new, changed or gone, and which of them to tell when not all fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import ModuleType

from truffle_magic.core.text import clip, plural
from truffle_magic.notebook.context.literals import known_base, listing
from truffle_magic.notebook.context.tables import READERS, table_of
from truffle_magic.notebook.context.values import (
    WORD,
    Detail,
    Named,
    describe,
    leaves_out_columns,
    stamp,
)
from truffle_magic.notebook.excerpt import excerpt, size
from truffle_magic.secrets.masking import Secrets

_DETAILS = {"schema": Detail(columns=800), "full": Detail(columns=800, rows=3, value=200)}
_LINE_BYTES = 2_200
_GONE_BYTES = 400
_NOTE_BYTES = 120
_TABLES_SEARCHED = 50


@dataclass(frozen=True)
class Known:
    """The namespace at the last briefing. It holds none of the values."""

    level: str = ""
    stamps: Mapping[str, int] = field(default_factory=dict)
    told: frozenset[str] = frozenset()
    """Those that the model has ever been told of."""
    left_out: frozenset[str] = frozenset()
    """Those whose present state did not fit. They wait until they are named, or change again."""
    cut: frozenset[str] = frozenset()
    """Tables that were told without some of their columns."""


def variables_section(
    namespace: Mapping[str, object],
    known: Known,
    level: str,
    request: str,
    texts: Sequence[str],
    secrets: Secrets,
    max_bytes: int,
) -> tuple[list[str], Known]:
    """What `request` names goes first, and then what the earliest of `texts` names."""
    # A stamp takes time, and tells only what the model's description of a variable has missed.
    stamps = {
        name: stamp(value) if name in known.told else id(value)
        for name, value in namespace.items()
        if name[:1] != "_"
    }
    before = known.stamps if known.level == level else {}
    mentioned = {w: n for n, text in reversed(list(enumerate(texts))) for w in WORD.findall(text)}
    named = Named(request)
    fresh = {name for name in stamps if stamps[name] != before.get(name)}
    untold = [n for n in stamps if n in fresh or n in known.left_out or n in known.cut]
    tables = [name for name in untold if known_base(namespace[name], READERS)]
    by_column = {n for n in tables[-_TABLES_SEARCHED:] if _has_named_column(namespace[n], named)}
    by_column |= {
        n for n in named.words & known.cut & stamps.keys() if _has_named_column(namespace[n], named)
    }
    due = [
        name
        for name in untold
        if name in fresh
        or name in by_column
        or (name in known.left_out and (name in mentioned or name in named.words))
    ]
    first = (named.words | by_column) & set(due)
    is_table = set(tables)

    def rank(name: str) -> tuple[bool, bool, bool, int, bool]:
        is_module = issubclass(type(namespace[name]), ModuleType)
        place = mentioned.get(name, len(texts))
        return name not in named.words, name not in first, is_module, place, name not in is_table

    gone = sorted(known.told - stamps.keys())
    ending = [f"Gone: {listing(map(_shown, gone), len(gone), 300)}"] if gone else []
    ending = [excerpt(line, secrets, _GONE_BYTES) for line in ending]
    room = max_bytes - _NOTE_BYTES - sum(map(size, ending))
    lines: dict[str, str] = {}
    cut = set(known.cut & stamps.keys())
    newest_first = due[::-1]
    for name in sorted(newest_first, key=rank):
        detail = replace(_DETAILS[level], named=named)
        line = _line(name, namespace[name], detail, secrets)
        if name in first and size(line) > (share := room // (len(first) - len(lines))):
            detail = Detail(columns=min(share // 4, detail.columns), named=named)
            line = _line(name, namespace[name], detail, secrets)
        room -= size(line) + 1
        if room < 0:
            break
        lines[name], stamps[name] = line, stamp(namespace[name])
        cut.discard(name)
        if leaves_out_columns(namespace[name], detail):
            cut.add(name)

    section = []
    for heading, was_told in (("New variables:", False), ("Changed variables:", True)):
        if group := [lines[n] for n in due if n in lines and (n in known.told) == was_told]:
            section += [heading, *group]
    if count := len(due) - len(lines):
        section.append(f"({plural(count, 'more new or changed variable')} left out.)")
    told = (known.told & stamps.keys()) | lines.keys()
    left_out = (known.left_out & stamps.keys() | set(due)) - lines.keys()
    return section + ending, Known(level, stamps, *map(frozenset, (told, left_out, cut)))


def _line(name: str, value: object, detail: Detail, secrets: Secrets) -> str:
    return excerpt(f"{_shown(name)}: {describe(value, detail)}", secrets, _LINE_BYTES)


def _has_named_column(value: object, named: Named) -> bool:
    with suppress(Exception):  # Half-built, or being changed by another thread.
        return bool(named.words and named.columns(table_of(value)))
    return False


def _shown(name: str) -> str:
    return clip(name, 80) if name.isidentifier() else repr(clip(name, 80))
