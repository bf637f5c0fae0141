"""Globs with ``**`` and braces, matched a name at a time so that none can backtrack for long."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass

from truffle_magic.core.errors import TruffleError

_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_FIXED_FOLDERS = re.compile(r"(?:[^*?\[{/]*/)*")

Names = tuple[str, ...]


@dataclass(frozen=True)
class Glob:
    """What is left of a glob in one folder: the runs of names that would still complete it."""

    rests: frozenset[Names]

    def enter(self, folder: str) -> "Glob":
        rests = {rest for rest in self.rests if rest[0] == "**"}
        rests |= {
            rest[1:] for rest in self.rests if rest[1:] and fnmatch.fnmatchcase(folder, rest[0])
        }
        return _with_empty_stars(rests)

    def matcher(self) -> Callable[[str], object]:
        """Tests a name in this folder."""
        last = sorted(fnmatch.translate(rest[0]) for rest in self.rests if len(rest) == 1)
        return re.compile("|".join(last) or "(?!)").match


def parse(pattern: str) -> tuple[str, Glob]:
    """The folders that `pattern` starts by naming outright, and the glob below them."""
    pattern = pattern.rstrip("/") or "*"
    fixed = match[0] if (match := _FIXED_FOLDERS.match(pattern)) else ""
    rests = set()
    for choice in _expand(pattern[len(fixed) :]):
        names = tuple(name for name in choice.split("/") if name not in ("", "."))
        if names:
            rests.add(names if fixed or "/" in choice else ("**", *names))
    return fixed, _with_empty_stars(rests)


def _with_empty_stars(rests: set[Names]) -> Glob:
    """``**`` also stands for no folder at all."""
    for rest in list(rests):
        while rest[0] == "**" and (rest := rest[1:]):
            rests.add(rest)
    return Glob(frozenset(rests))


def _expand(pattern: str) -> list[str]:
    pending, done = [pattern], list[str]()
    while pending:
        choice = pending.pop()
        if braces := _BRACES.search(choice):
            before, after = choice[: braces.start()], choice[braces.end() :]
            pending += [before + option + after for option in braces[1].split(",")]
        else:
            done.append(choice)
        if len(done) > _MAX_ALTERNATIVES:
            raise TruffleError(f"The glob has over {_MAX_ALTERNATIVES} alternatives. Use a *.")
    return done
