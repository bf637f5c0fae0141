"""The walk that `find` and `grep` share."""

import os
import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from operator import attrgetter
from pathlib import Path

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.filesystem import from_bash, is_junction
from truffle_magic.core.limits import Limits
from truffle_magic.core.text import cut_note
from truffle_magic.files import globs
from truffle_magic.files.ignore import is_ignored, rules_at_start, rules_in
from truffle_magic.files.pacing import give_way
from truffle_magic.files.paths import composed, from_here, locate, quoted

_SKIPPED = frozenset({".git", ".ipynb_checkpoints"})
# Listing and sorting a huge folder in one go would hold up a stop.
_BATCH = 4096


@dataclass
class Tally:
    """How often something happened, and the first few places."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.examples) < 3:
            self.examples.append(quoted(place))

    def note(self, what: str, way_out: str) -> str:
        more = f" and {self.count - 3:,} more" if self.count > 3 else ""
        return f"{what}: {', '.join(self.examples)}{more}. {way_out}" if self.count else ""


@dataclass
class Walk:
    """Finds what matches a glob, and remembers what it had to leave out."""

    signal: AbortSignal
    limits: Limits
    ignored: Tally = field(default_factory=Tally)
    unreadable: Tally = field(default_factory=Tally)
    visited: int = 0

    def matches(self, path: str, pattern: str) -> Generator[tuple[str, os.DirEntry[str]]]:
        """Each match under the folder `path`: as it is shown, and as an entry."""
        fixed, glob = globs.parse(pattern)
        start = Path(os.path.realpath(locate(os.path.join(path, os.path.expanduser(fixed)))))
        if fixed and not start.is_dir():
            return
        top = start.as_posix().rstrip("/") + "/"
        matcher, limit = cache(globs.matcher), self.limits.max_walk_entries
        pending = [(top, _shown_prefix(path, fixed), glob, rules_at_start(top))]
        while pending:
            folder, prefix, glob, rules = pending.pop()
            if folder != top:
                rules = rules_in(folder, rules)
            is_match = matcher(glob)
            below = []
            for entry in self._entries(folder, prefix, is_top=folder == top):
                give_way()
                self.signal.raise_if_aborted()
                self.visited += 1
                if self.visited > limit:
                    return
                name = entry.name
                plain = name if name.isascii() else composed(name)
                is_folder = entry.is_dir(follow_symlinks=False)
                if not (is_folder or is_match(plain)) or name in _SKIPPED:
                    continue
                marked = name + "/" if is_folder else name
                if rules and is_ignored(rules, folder, marked):
                    self.ignored.add(prefix + marked)
                    continue
                if is_folder and (inner := globs.enter(glob, plain)) and not _is_junction(entry):
                    below.append((folder + marked, prefix + marked, inner, rules))
                if is_folder and not is_match(plain):
                    continue
                if not entry.is_symlink():
                    yield prefix + marked, entry
                elif os.path.exists(entry):
                    yield prefix + (f"{name}/" if entry.is_dir() else name), entry
            pending += reversed(below)

    def _entries(self, folder: str, shown: str, *, is_top: bool) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                while batch := sorted(islice(entries, _BATCH), key=attrgetter("name")):
                    yield from batch
        except OSError:
            if is_top:
                raise
            self.unreadable.add(shown)

    def notes(self, *, found: bool) -> list[str]:
        notes = [self.unreadable.note("Could not be read", "Check the permissions.")]
        if not found:
            notes.append(
                self.ignored.note("Skipped by .gitignore", "Give one as path to search it.")
            )
        if self.visited > (limit := self.limits.max_walk_entries):
            notes.append(cut_note(f"The walk ended after {limit:,} entries. Give a narrower path."))
        return notes


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return sys.platform == "win32" and is_junction(entry.stat(follow_symlinks=False))


def _shown_prefix(path: str, fixed: str) -> str:
    """Results start from the current folder, so that `read` takes them, or else from `path`."""
    start = from_bash(os.path.expanduser(os.path.join(path, os.path.expanduser(fixed))))
    if os.path.isabs(start):
        start = from_here(start) or fixed
    shown = Path(start).as_posix()
    return "" if shown == "." else shown.rstrip("/") + "/"
