"""Keep the end of the output as a screen, and render only the part that is asked for."""

import re
import threading
from dataclasses import dataclass

from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.terminal import ALTERNATE_SCREEN, compact, resolve, strip_colour
from truffle_magic.core.text import tail

_BATCH = 64 * KB  # How much output may arrive before its redraws are collapsed.
_OVERLAP = 8 * KB  # How far above a batch its cursor moves may reach.
_PLAIN = b"\t\n" + bytes(range(32, 127))
_MOVES = (b"\r", b"\b", b"\x1b")
_ABSOLUTE_MOVE = re.compile(rb"\x1b\[[\d;]*[Hd]")
_CURSOR_BACK = re.compile(rb"\x1b\[(\d{0,3})[ADFG]")


@dataclass(frozen=True)
class Tail:
    text: str
    """As a terminal would show it, with colour codes."""
    truncated: bool
    """Whether earlier output is missing from `text`."""


class Screen:
    """Written by one thread and read by any."""

    def __init__(self, limits: Limits) -> None:
        self._lock = threading.Lock()
        self._view = bytearray()
        """The last bytes, with redraws collapsed, so that a progress bar displaces nothing."""
        self._view_size = 8 * limits.max_result_bytes + 16 * _BATCH
        self._view_is_cut = False
        self._unbatched = 0

    def write(self, data: bytes) -> None:
        start, shown = self._batch(data)  # Outside the lock: the kernel's loop reads the tail.
        with self._lock:
            self._view[start:] = shown
            if len(self._view) > self._view_size:
                del self._view[: -self._view_size]
                self._view_is_cut = True

    def skip(self) -> None:
        """Some output is missing before what comes next."""
        with self._lock:
            self._view, self._view_is_cut, self._unbatched = bytearray(), True, 0

    def tail(self, max_lines: int, max_bytes: int) -> Tail:
        # Plain output needs only the small window. Redraws and colours shrink when resolved.
        for window in (max_bytes + KB, 4 * max_bytes + 2 * _BATCH):
            with self._lock:
                data = self._view[-window:]
                cut = self._view_is_cut or len(data) < len(self._view)
            # What follows a cut may be the rest of a character or of an escape sequence.
            if cut and 0 <= (newline := data.find(b"\n", 0, KB // 2)) < len(data) - 1:
                del data[: newline + 1]
            text = resolve(data.decode(errors="replace"))
            kept = tail(text, Limits(max_result_lines=max_lines, max_result_bytes=max_bytes))
            # A full-screen program sends only what changes, so its first frame is needed too.
            if not cut or (len(kept) < len(text) and not _ABSOLUTE_MOVE.search(data)):
                return Tail(kept, truncated=len(kept) < len(text))
        return Tail(kept, truncated=True)

    def _batch(self, data: bytes) -> tuple[int, bytes]:
        """Where the view changes for `data`, and to what."""
        view = self._view
        fresh = max(0, len(view) - self._unbatched)
        self._unbatched += len(data)
        if self._unbatched < _BATCH:
            return len(view), data
        self._unbatched = 0
        if not any(control in data or view.find(control, fresh) >= 0 for control in _MOVES):
            return len(view), data
        limit = max(0, fresh - _OVERLAP - _BATCH)
        start = view.rfind(b"\n", limit, max(0, fresh - _OVERLAP)) + 1 or limit
        if (page := view.rfind(ALTERNATE_SCREEN.encode(), limit, start)) >= 0:
            start = page
        return start, _collapse_redraws(bytes(view[start:]) + data, fresh - start)


def plain_text(data: bytes) -> str:
    text = data.decode(errors="replace")
    if not data.translate(None, _PLAIN):  # Far quicker than the searches below.
        return text
    return strip_colour(resolve(strip_colour(text)))  # Text without colours resolves faster.


def _collapse_redraws(data: bytes, fresh: int) -> bytes:
    """Output that shows the same as `data`, and is shorter if it redraws from `fresh` on."""
    redraws = data.count(b"\r", fresh) - data.count(b"\r\n", fresh) + data.count(b"\b", fresh)
    # One move may erase a whole frame of lines.
    redraws += sum(int(rows or 1) for rows in _CURSOR_BACK.findall(data, fresh))
    redraws += len(_ABSOLUTE_MOVE.findall(data, fresh))
    if 2 * redraws <= data.count(b"\n", fresh) or redraws <= 4 * data.count(b"\0", fresh):
        return data  # Mostly new lines, or binary: there is little to gain.
    # Ending before a control character splits no character and no sequence.
    end = max(data.rfind(control) for control in _MOVES)
    text = compact(data[:end].decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape") + data[end:]
