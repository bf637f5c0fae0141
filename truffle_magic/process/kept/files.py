"""Tells whether what a job needs or makes has changed, without reading a large file."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from truffle_magic.core.limits import MB

_SMALL_BYTES, _SMALL_COUNT = 8 * MB, 1_000
_LITTER = ("__pycache__", ".ipynb_checkpoints", ".DS_Store", ".truffle-slurm-")

Stamps = dict[str, list[str]]
"""For each path, a hash of its sizes and times, and one of its content if that is small."""
_Entries = list[tuple[str, os.stat_result]]


def contains(outer: str, inner: str) -> bool:
    if outer == os.curdir:
        return not os.path.isabs(inner) and not contains(os.pardir, inner)
    return inner == outer or inner.startswith(outer + os.sep)


def stamps(folder: str, paths: Sequence[str], without: Collection[str] = ()) -> Stamps:
    found = {}
    for path in paths:
        entries = _entries(folder, path, without)
        found[path] = [_listing(entries), _content(folder, entries)]
    return found


def first_change(
    folder: str, before: Mapping[str, list[str]], without: Collection[str] = ()
) -> str:
    """In words, or empty. A small file that was written again with the same bytes is unchanged."""
    for path, (listing, content) in before.items():
        if not (entries := _entries(folder, path, without)):
            return f"{path} is missing"
        if _listing(entries) != listing and not (content and _content(folder, entries) == content):
            return f"{path} has changed"
    return ""


def last_write(folder: str, path: str) -> str:
    """Differs after any write, even one that keeps a file's time. Empty if it is missing."""
    entries = _entries(folder, path, ())
    times = [(name, status.st_ino, _changed(status)) for name, status in entries]
    return _hash(times) if times else ""


def last_change(folder: str, path: str) -> float:
    return max((_changed(status) for _, status in _entries(folder, path, ())), default=0) / 1e9


def _changed(status: os.stat_result) -> int:
    """On Windows, `st_ctime` is the time of its birth."""
    return max(status.st_ctime_ns, status.st_mtime_ns if os.name == "nt" else 0)


def _entries(folder: str, path: str, without: Collection[str]) -> _Entries:
    whole = os.path.join(folder, path)
    for each in (os.path.dirname(whole), whole):
        if os.path.isdir(each) or os.path.isfile(each):
            with suppress(OSError):  # Only an open makes a network disk look again.
                os.close(os.open(each, os.O_RDONLY))
    return list(_walk(folder, path, without, set()))


def _walk(
    folder: str, path: str, without: Collection[str], visited: set[tuple[int, int]]
) -> Iterator[tuple[str, os.stat_result]]:
    """It follows links, since data is often linked into a project."""
    with suppress(OSError):
        status = os.stat(os.path.join(folder, path))
        yield path, status
        if stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in visited:
            visited.add((status.st_dev, status.st_ino))
            for name in sorted(os.listdir(os.path.join(folder, path))):
                inner = name if path == os.curdir else os.path.join(path, name)
                if inner not in without and not name.startswith(_LITTER):
                    yield from _walk(folder, inner, without, visited)


def _files(entries: _Entries) -> _Entries:
    return [(name, status) for name, status in entries if stat.S_ISREG(status.st_mode)]


def _listing(entries: _Entries) -> str:
    return _hash([(name, each.st_size, each.st_mtime_ns) for name, each in _files(entries)])


def _content(folder: str, entries: _Entries) -> str:
    files, hashes = _files(entries), []
    if len(files) > _SMALL_COUNT or sum(status.st_size for _, status in files) > _SMALL_BYTES:
        return ""
    try:
        for name, _ in files:
            with open(os.path.join(folder, name), "rb") as file:
                hashes.append((name, hashlib.sha256(file.read(_SMALL_BYTES)).hexdigest()))
    except OSError:
        return ""
    return _hash(hashes)


def _hash(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
