"""A versioned JSON Lines file that is only ever appended to."""

import json
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import lock_file
from truffle_magic.core.limits import KB, MB
from truffle_magic.core.nesting import TooDeep, load_json
from truffle_magic.core.text import clean, map_strings
from truffle_magic.secrets.masking import Secrets

MAX_DEPTH = 500
_MAX_BLANK_LINES = 1_000_000
_MAX_DAMAGED_LINES = 100_000  # One lost line of a conversation takes all later ones with it.
_LINES_BETWEEN_CHECKS = 100
_HEADER_BYTES = 8 * KB
_CONFLICT_MARKERS = ("<<<<<<<", "=======", ">>>>>>>", "|||||||")
_ENCODER = json.JSONEncoder(ensure_ascii=False)

Line = dict[str, Any]


@dataclass(frozen=True)
class LinesFile:
    path: str
    name: str
    """What messages call it."""
    kind: str
    max_bytes: int
    about: Mapping[str, str] = field(default_factory=dict)
    """More fields for the first line of a new file."""
    version: int = 1
    """What is written. Earlier versions are read too."""
    mode: int = 0o600
    """Of a new file, before the umask."""

    def read(
        self, damaged: Sized = (), signal: AbortSignal | None = None
    ) -> Iterator[tuple[int, Line | None]]:
        """Each line with its number, the header first. None stands for a line that is torn.

        `damaged` is where the caller collects the lines that it cannot use.
        """
        try:
            status = os.stat(self.path)
            if not stat.S_ISREG(status.st_mode):
                raise TruffleError(f"{self.name} is not a regular file. Name a .jsonl file.")
            self._check_size(status.st_size, "is")
            with open(self.path, encoding="utf-8-sig", errors="replace") as file:
                has_header, blank = False, 0
                for number, text in enumerate(file, 1):
                    if text := text.strip():
                        line = self._parse(number, text, has_header)
                        has_header = has_header or line is not None
                        yield number, line
                    else:
                        blank += 1
                    if blank > _MAX_BLANK_LINES:
                        raise self._beyond_use(f"over {_MAX_BLANK_LINES:,} blank lines")
                    if len(damaged) > _MAX_DAMAGED_LINES:
                        raise self._beyond_use(f"over {_MAX_DAMAGED_LINES:,} damaged lines")
                    if signal and number % _LINES_BETWEEN_CHECKS == 0:
                        signal.raise_if_aborted()
        except OSError as error:
            raise TruffleError(f"Cannot read {self.name}: {error.strerror}.") from None

    def append(self, lines: Sequence[Line], secrets: Secrets) -> int:
        """Write all of `lines` or none, next to each other, and return the bytes added."""
        safe = secrets.mask_json(map_strings(clean, list(lines)))
        try:
            with open(self.path, "a+b", 0, opener=partial(os.open, mode=self.mode)) as file:
                lock_file(file.fileno())  # Appending alone is not atomic on NFS or Windows.
                data = self._lead_in(file) + b"".join(map(_encode, safe))
                size = file.seek(0, os.SEEK_END)
                self._check_size(size + len(data), "would be")
                try:
                    while data:
                        data = data[file.write(data) :]
                except OSError:
                    file.truncate(size)
                    raise
                return file.tell() - size
        except OSError as error:
            raise TruffleError(f"Cannot write {self.name}: {error.strerror}.") from None

    def _lead_in(self, file: BinaryIO) -> bytes:
        """An end for a torn line, and a header unless the file starts with one of this version."""
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        line_end = b"" if file.read(1) in (b"", b"\n") else b"\n"
        header = {"truffle": self.kind, "version": self.version}
        whole_header = re.escape(_encode(header).rstrip(b"}\n")) + rb"\b.*\}"
        file.seek(0)
        if re.search(whole_header, file.read(_HEADER_BYTES)):
            return line_end
        return line_end + _encode({**header, **self.about})

    def _check_size(self, size: int, verb: str) -> None:
        if size > self.max_bytes:
            raise TruffleError(
                f"{self.name} {verb} over the limit of {self.max_bytes // MB} MB. "
                f"Start a new {self.kind}."
            )

    def _beyond_use(self, fault: str) -> TruffleError:
        return TruffleError(f"{self.name} has {fault}. Mend it, or start a new {self.kind}.")

    def _parse(self, number: int, text: str, has_header: bool) -> Line | None:
        if text.startswith(_CONFLICT_MARKERS):
            raise TruffleError(
                f"{self.name} has a merge conflict at line {number}. Resolve it, and try again."
            )
        try:
            value = load_json(text, MAX_DEPTH)
        except TooDeep as error:
            raise self._beyond_use(f"line {number} {error}") from None
        except ValueError:
            value = None
        line = value if isinstance(value, dict) else None
        if line and line.get("truffle") == self.kind:
            if line.get("version") not in range(1, self.version + 1):
                raise TruffleError(
                    f"{self.name} has format version {str(line.get('version'))[:20]}, and this "
                    f"release reads version {self.version}. Upgrade truffle_magic."
                )
        elif not has_header:
            start = json.dumps({"truffle": self.kind})[:-1]
            if not (start.startswith(text) or text.startswith(start)):
                raise TruffleError(f"{self.name} is not a {self.kind}. Name another file.")
        return line


def _encode(line: Line) -> bytes:
    return _ENCODER.encode(line).encode(errors="replace") + b"\n"
