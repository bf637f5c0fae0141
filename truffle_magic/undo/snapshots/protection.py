"""The paths and globs of `Truffle.protect`."""

import glob
import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import PurePath

from truffle_magic.core.filesystem import folded, real_path
from truffle_magic.undo.snapshots.scan import is_within

Pattern = tuple[str, Sequence[str]]
"""A real folder, and the parts of a glob below it. It travels as JSON."""


def pattern_of(path: str, folder: str) -> Pattern | None:
    """None if `path` has no wildcard."""
    parts = PurePath(path).parts
    for index, part in enumerate(parts):
        if any(wildcard in part for wildcard in "*?["):
            return real_path(os.path.join(folder, *parts[:index])), parts[index:]
    return None


def expand(pattern: Pattern) -> list[str]:
    """It may walk a large tree. Unlike matching, it finds where the links that match lead."""
    root, parts = pattern
    names = glob.glob(os.path.join(*parts), root_dir=root, recursive=True)
    return [real_path(os.path.join(root, name)) for name in names]


class Protection:
    """Each path, and each match of a pattern, is protected with all below it."""

    def __init__(self, paths: list[str], patterns: list[Pattern]) -> None:
        self.patterns = patterns
        self._by_folded: dict[str, str] = {}
        self.add(paths)

    @property
    def paths(self) -> list[str]:
        return list(self._by_folded.values())

    def add(self, paths: Iterable[str]) -> None:
        self._by_folded |= {folded(path): path for path in paths}

    def covering(self, path: str) -> str | None:
        """The protected path that `path` is, or is in."""
        above = key = folded(path)
        while above not in self._by_folded and above != os.path.dirname(above):
            above = os.path.dirname(above)
        if above in self._by_folded:
            return self._by_folded[above]
        for root, parts in self.patterns:
            if is_within(key, folded(root)):
                names = PurePath(key).relative_to(folded(root)).parts
                if _matches(names, [folded(part) for part in parts]):
                    return path
        return None

    def below(self, folder: str) -> str | None:
        found = (p for p in self.paths if is_within(p, folder) and os.path.lexists(p))
        return min(found, default=None)


def _matches(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the first of `names` match all of `parts`."""
    if not parts:
        return True
    if parts[0] == "**":
        return any(_matches(names[start:], parts[1:]) for start in range(len(names) + 1))
    return bool(names) and fnmatch(names[0], parts[0]) and _matches(names[1:], parts[1:])
