"""A database of SQLite or DuckDB and its journals are one thing. Part of it would be corrupt."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil

from truffle_magic.core.filesystem import is_held
from truffle_magic.undo.snapshots.writers import open_for_writing

_JOURNALS = ("-wal", "-shm", "-journal", ".wal")


def database_of(path: str) -> str:
    """The database whose journal that would be, or else the path itself."""
    return next((path.removesuffix(end) for end in _JOURNALS if path.endswith(end)), path)


def journals_of(database: str) -> list[str]:
    return [database + end for end in _JOURNALS]


def databases_among(paths: Iterable[str]) -> list[str]:
    """Those that have a journal, on the disk or among the paths."""
    paths = set(paths)
    journals = {path for path in paths if database_of(path) != path}
    for folder in {os.path.dirname(path) for path in paths}:
        with suppress(OSError):
            names = (name for name in os.listdir(folder) if name.endswith(_JOURNALS))
            journals.update(os.path.join(folder, name) for name in names)
    return sorted(paths.intersection(map(database_of, journals)))


def is_open(database: str) -> bool:
    """Whether a connection has its journal, and so would go on from pages that we replace."""
    journals = set(filter(os.path.exists, journals_of(database)))
    if not journals:
        return False
    if sys.platform == "win32":  # There it takes minutes to list every process's files.
        return any(is_held(journal, remove=True) for journal in journals)
    return any(journals.intersection(open_for_writing(each)) for each in psutil.process_iter())
