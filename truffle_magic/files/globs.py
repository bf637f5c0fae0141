"""Globs with ``**`` and braces, matched a name at a time so that a walk can pass folders by."""

import fnmatch
import os
import re
from collections.abc import Callable

import bracex

from truffle_magic.core.errors import TruffleError
from truffle_magic.files.paths import composed

_MAX_ALTERNATIVES = 256
_FIXED_FOLDERS = re.compile(r"(?:[^*?\[{/]*/)*")

Glob = frozenset[tuple[str, ...]]
"""What is left of a glob in one folder: the runs of names that would still complete it."""


def parse(pattern: str) -> tuple[str, Glob]:
    """The folders that `pattern` starts by naming outright, and the glob below them."""
    pattern = pattern.replace(os.sep, "/").rstrip("/") or "*"
    fixed = match[0] if (match := _FIXED_FOLDERS.match(pattern)) else ""
    try:
        choices = bracex.expand(pattern[len(fixed) :], keep_escapes=True, limit=_MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise TruffleError(
            f"The glob has over {_MAX_ALTERNATIVES} alternatives. Use a *."
        ) from None
    rests = set()
    for choice in map(composed, choices):
        if names := tuple(name for name in choice.split("/") if name not in ("", ".")):
            rests.add(names if fixed or "/" in choice else ("**", *names))
    return fixed, _with_empty_stars(rests)


def enter(glob: Glob, folder: str) -> Glob:
    rests = {rest[1:] for rest in glob if rest[1:] and fnmatch.fnmatchcase(folder, rest[0])}
    return _with_empty_stars(rests | {rest for rest in glob if rest[0] == "**"})


def matcher(glob: Glob) -> Callable[[str], object]:
    """Tests a name in the glob's folder. Here, as in `enter`, a name is given composed."""
    last = sorted(fnmatch.translate(rest[0]) for rest in glob if len(rest) == 1)
    return re.compile("|".join(last) or "(?!)").match


def _with_empty_stars(rests: set[tuple[str, ...]]) -> Glob:
    """``**`` also stands for no folder at all."""
    for rest in list(rests):
        while rest[0] == "**" and len(rest) > 1:
            rest = rest[1:]
            rests.add(rest)
    return frozenset(rests)
