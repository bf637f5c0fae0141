"""The end of a server's standard error, kept to say why it failed."""

import re

from truffle_magic.core.limits import KB

_KEPT = 16 * KB
_COMPLAINT = re.compile(r"error|cannot|fatal|denied", re.IGNORECASE)


class StderrTail:
    def __init__(self) -> None:
        self._data = b""

    def write(self, chunk: bytes) -> None:
        data = self._data + chunk
        # Whole lines only: part of a key would get past the masks.
        self._data = data[-_KEPT:].partition(b"\n")[2] if len(data) > _KEPT else data

    def complaint(self) -> str:
        """The line that most likely says what went wrong."""
        lines = self._data.decode(errors="replace").strip().splitlines()[-20:]
        return next(filter(_COMPLAINT.search, reversed(lines)), lines[-1] if lines else "")
