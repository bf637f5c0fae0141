"""Each file as the model last saw it, so that it does not write over what it has not seen."""

import os
import re
import stat
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from truffle_magic.core.filesystem import real_path

_MAX_CHECKSUMMED = 1 << 20
_MAX_AT_ONCE = 100


class _Stamp(NamedTuple):
    size: int
    mtime_ns: int
    checksum: int | None
    """So that saving a file again unchanged does not count."""


class SeenFiles:
    """By real path. The methods block."""

    def __init__(self) -> None:
        self._stamps: dict[str, _Stamp] = {}

    def note(self, path: str, *, at: float | None = None) -> None:
        """`at` is when the model saw it, if not now."""
        if stamp := _stamp_of(path):
            has_changed = at is not None and stamp.mtime_ns > at * 1e9
            self._stamps[path] = _Stamp(-1, 0, None) if has_changed else stamp

    def note_named(self, text: str, folder: str) -> None:
        """Code or a command may print a file that it names. That is no proof of a second look."""
        names = dict.fromkeys(re.findall(r"(?<![\w./-])[\w./-]+\.\w+", text[:20_000]))
        for name in list(names)[:_MAX_AT_ONCE]:
            path = os.path.join(folder, name)
            if os.path.isfile(path) and (real := real_path(path)) not in self._stamps:
                self.note(real)

    def note_own_changes(self, paths: Iterable[str] | None, stale_before: set[str]) -> None:
        """The model knows what its own call did. None stands for all the files that it has seen."""
        for number, path in enumerate(self.stale() if paths is None else paths):
            if path not in stale_before and (number < _MAX_AT_ONCE or path in self._stamps):
                self.note(path)

    def stale(self) -> set[str]:
        return set(filter(self.is_stale, list(self._stamps)))

    def is_stale(self, path: str) -> bool:
        if seen := self._stamps.get(path):
            with suppress(OSError):
                status = os.stat(path)
                if (status.st_size, status.st_mtime_ns) != seen[:2]:
                    now = _stamp_of(path) if status.st_size == seen.size else None
                    return not now or now.checksum is None or now.checksum != seen.checksum
        return False

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._stamps.pop(path, None)


def _stamp_of(path: str) -> _Stamp | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            if status.st_size > _MAX_CHECKSUMMED:
                return _Stamp(status.st_size, status.st_mtime_ns, None)
            with open(path, "rb") as file:
                return _Stamp(status.st_size, status.st_mtime_ns, zlib.crc32(file.read()))
    return None
