"""Changes to files, in a few words."""

import os
import stat
from collections import Counter
from collections.abc import Iterable

from truffle_magic.undo.snapshots.databases import database_of
from truffle_magic.undo.snapshots.store import Change

MAX_NAMES = 20


def summary(changes: Iterable[Change], folder: str, *, exact: bool = False) -> list[str]:
    """Phrases such as ``wrote a.csv``, with paths as from `folder`.

    Only if `exact` does it tell made from changed: a notebook that is run a second time finds its
    files there, and nbval expects the same output.
    """
    groups: dict[str, list[Change]] = {}
    changes = sorted(without_journals(changes))
    parents = {os.path.dirname(change.path) for change in changes}
    for change in changes:
        verb = verb_of(change)
        if change.path in parents and verb in ("made", "removed"):
            continue  # The files in it say as much.
        if verb in ("made", "changed") and not exact:
            verb = "wrote"
        groups.setdefault(verb, []).append(change)
    return [f"{verb} {names(groups[verb], folder)}" for verb in sorted(groups, key=_ORDER.index)]


_ORDER = ["wrote", "made", "changed", "set the mode of", "removed"]


def without_journals(changes: Iterable[Change]) -> list[Change]:
    """A database stands for its journals."""
    by_path = {change.path: change for change in changes}
    return [
        change
        for path, change in by_path.items()
        if database_of(path) == path or database_of(path) not in by_path
    ]


def verb_of(change: Change) -> str:
    before, after = change.before, change.after
    if not (before and after):
        return "made" if after else "removed"
    is_same = before.kind == after.kind and before._replace(mode=after.mode) == after
    return "set the mode of" if is_same else "changed"


def names(changes: list[Change], folder: str) -> str:
    """Where there are many, those in one folder are counted."""
    shown = [name_of(change, folder) for change in changes]
    for depth in range(max((name.count("/") for name in shown), default=0), 0, -1):
        if len(shown) <= MAX_NAMES:
            break
        shown = _counted([name_of(change, folder) for change in changes], depth)
    more = len(shown) - MAX_NAMES
    return ", ".join(shown[:MAX_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def name_of(change: Change, folder: str) -> str:
    version = change.after or change.before
    ending = "/" if version and version.kind == stat.S_IFDIR else ""
    return shown_path(change.path, folder) + ending


def shown_path(path: str, folder: str) -> str:
    """With / on every system, so that a recording replays on another."""
    name = path.removeprefix(os.path.join(folder, "")).replace(os.sep, "/")
    return name if name.isprintable() else ascii(name)


def _counted(shown: list[str], depth: int) -> list[str]:
    folders = ["/".join(name.split("/")[:-1][:depth]) for name in shown]
    counts = Counter(folders)
    return list(
        dict.fromkeys(
            f"{counts[folder]:,} files in {folder}/" if folder and counts[folder] > 3 else name
            for name, folder in zip(shown, folders, strict=True)
        )
    )
