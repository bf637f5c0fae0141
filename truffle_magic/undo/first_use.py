"""Tells a file that a notebook only writes from one whose old content it builds on."""

import os
import re
import threading
import time

_CLOCK_LAG_NS = 4_000_000  # Files are stamped by a coarser clock.
_OVERWRITES = re.compile(
    r"""(?:(?<!>)>\s*["']?|\b(?:to_\w+|save\w*|write_\w+)\(\s*f?["'])[^\s"']*$"""
)
_KEEPS_CONTENT = re.compile(r"""["']\s*(?:,[^()]*\bmode\s*=\s*|,\s*)["'][ar]""")
_OPENS = re.compile(r"""\bopen\(\s*f?["'][^\s"']*$""")
_TO_WRITE = re.compile(r"""["']\s*,\s*(?:mode\s*=\s*)?["']w""")


class FirstUses:
    """For one pass through the notebook."""

    def __init__(self) -> None:
        self._began = time.time_ns() - _CLOCK_LAG_NS
        self._code: list[str] = []
        self._was_read: dict[str, bool] = {}

    def note_open(self, path: str, flags: int) -> None:
        """The notebook's code runs on the main thread, and our own looks at files on others."""
        if threading.current_thread() is threading.main_thread():
            self._was_read.setdefault(os.path.basename(path), not flags & os.O_TRUNC)

    def note_code(self, text: str) -> None:
        """Of a cell or a call that is about to run."""
        self._code.append(text)

    def is_fresh(self, status: os.stat_result) -> bool:
        """Whether this pass has written the file."""
        return status.st_mtime_ns >= self._began

    def is_output(self, path: str) -> bool:
        """What a command or C code opens is not heard, so the code must plainly overwrite it."""
        name, code = os.path.basename(path), "\n".join(self._code)
        first = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", code)
        if not first or self._was_read.get(name):
            return False
        before, after = code[: first.start()][-300:], code[first.end() :]
        if _OPENS.search(before):
            return bool(_TO_WRITE.match(after))
        return bool(_OVERWRITES.search(before)) and not _KEEPS_CONTENT.match(after)
