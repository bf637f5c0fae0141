"""Puts a Python job's figures and tables in their places among its prints."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from truffle_magic.core.result import Display, MimeBundle, Result
from truffle_magic.display.bundles import storable, storable_metadata
from truffle_magic.jobs.python.worker import CLEARED, DISPLAY, OUT
from truffle_magic.secrets.masking import Secrets

_MARK = re.compile(rf"\[{DISPLAY} (\d+)\]\n?")
_FILE = re.compile(rf"{DISPLAY}-(\d+)\.json")
_MAX_DISPLAYS = 200


class Displays:
    def __init__(self, files: str, secrets: Secrets) -> None:
        self._folder, self._secrets = os.path.join(files, OUT), secrets
        self._read: dict[int, tuple[object, MimeBundle | None]] = {}

    def look(self) -> object:
        """Reads what is new. The value differs whenever a display does."""
        with suppress(OSError):
            found = filter(None, map(_FILE.fullmatch, os.listdir(self._folder)))
            latest = sorted((int(each[1]), each[0]) for each in found)[-_MAX_DISPLAYS:]
            self._read = {number: self._display(number, name) for number, name in latest}
        return [stamp for stamp, _ in self._read.values()]

    def among(self, text: str) -> tuple[str | MimeBundle, ...]:
        """One whose mark is no longer in `text` comes first."""
        unplaced = {n: display for n, (_, display) in self._read.items() if display}
        shown: list[str | MimeBundle] = []
        for n, piece in enumerate(_MARK.split(text.rpartition(f"[{CLEARED}]")[2].lstrip("\n"))):
            if item := (unplaced.pop(int(piece), None) if n % 2 else piece):
                shown.append(item)
        return (*unplaced.values(), *shown)

    def _display(self, number: int, name: str) -> tuple[object, MimeBundle | None]:
        path = Path(self._folder, name)
        status = path.stat()
        stamp = status.st_ino, status.st_mtime_ns, status.st_size
        if (earlier := self._read.get(number)) and earlier[0] == stamp:
            return earlier
        with suppress(ValueError):
            if (content := json.loads(path.read_bytes()))["data"]:
                display = Display(
                    storable(content["data"]), storable_metadata(content["metadata"] or {})
                )
                (safe,) = Result(shown=(display,)).made_safe(self._secrets).shown or ()
                return stamp, None if isinstance(safe, str) else safe
        return stamp, None
