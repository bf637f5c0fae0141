"""Looks through a job's output for a line, as it comes."""

import os
import re
from contextlib import suppress

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB
from truffle_magic.core.terminal import resolve, strip_colour
from truffle_magic.core.text import excerpt
from truffle_magic.files.search import Pattern
from truffle_magic.jobs.job import Job

_LINE = re.compile(rb"[^\r\n]+[\r\n]*")  # Each state of a progress bar counts as one.
_LINE_CHARS = 500


class Lines:
    """A job's output, from where the last read ended."""

    def __init__(self, job: Job) -> None:
        self._job, self._offset = job, 0

    def read(self) -> list[str]:
        """Whole lines, masked, each as a terminal would leave it."""
        has_ended = self._job.exit is not None
        size = self._job.command.size if self._job.command else 0
        if self._offset >= size:
            return []
        start, data = self._unread(size)
        is_last = has_ended and start + len(data) >= size
        if not is_last and (b"\n" in data or len(data) < MB):
            data = data[: data.rfind(b"\n") + 1]
        self._offset = start + len(data)
        return self._text(resolve(data.decode(errors="replace")).encode()).splitlines()

    def _text(self, data: bytes) -> str:
        return strip_colour(self._job.mask(data.decode(errors="replace")))

    def _unread(self, size: int) -> tuple[int, bytes]:
        """With its offset. Past the cap of a private log, only the latest output is to be had."""
        job, start = self._job, self._offset
        end = size if job.spec.log else min(size, job.spec.limits.max_log_bytes)
        if start < end and (path := job.log_path) and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                file.seek(start)
                if data := file.read(min(end - start, MB)):
                    return start, data
        return job.command.latest(start, MB) if job.command else (size, b"")


class LineSearch(Lines):
    """Each search goes on from the line that the one before it found. It blocks."""

    def __init__(self, job: Job, pattern: str, signal: AbortSignal) -> None:
        super().__init__(job)
        self._signal = signal
        try:
            self._pattern = Pattern(
                pattern.strip("\n"), literal=False, ignore_case=True, signal=signal
            )
        except TruffleError:
            raise TruffleError(
                "The pattern must be a regular expression for one line. "
                "Put a backslash before each bracket that is meant as text."
            ) from None

    def next(self) -> str | None:
        """The next line that matches, masked. None if there is none so far."""
        size = self._job.command.size if self._job.command else 0
        while self._offset < size:
            self._signal.raise_if_aborted()
            start, data = self._unread(size)
            if self._pattern.may_match(self._text(data).replace("\r", "\n")):
                for line in _LINE.finditer(data):
                    if found := self._matching(self._text(line[0]).strip("\r\n")):
                        self._offset = start + line.end()
                        return found
            # An unfinished line is read again with its rest.
            whole = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            if not data or start + len(data) >= size:
                self._offset = start + whole if data else size
                break
            self._offset = start + (whole or len(data))
        return None

    def _matching(self, line: str) -> str | None:
        with suppress(TimeoutError):
            if (at := self._pattern.find(line)) >= 0:
                return excerpt(line, _LINE_CHARS, at)
        return None
