"""The words of some HTML or SVG, with each row of a table on a line."""

import re
from html.parser import HTMLParser

from truffle_magic.core.limits import KB, MB
from truffle_magic.core.text import TRUNCATED

_UNSEEN = ("script", "style", "metadata")
_LINES = {"br", "caption", "div", "li", "p", "pre", "table", "text", "title", "tr"}
_LINES |= {f"h{n}" for n in range(1, 7)}
_CHUNK = 32 * KB
_MAX_READ = 2 * MB


def html_text(html: str, max_chars: int) -> str:
    """Reads only as far as it needs to, and says so if that is not to the end."""
    reader, read = _Reader(), 0
    while read < min(len(html), _MAX_READ) and reader.size <= max_chars:
        reader.feed(html[read : read + _CHUNK])
        read += _CHUNK
    if read >= len(html):
        reader.close()
    text = "\n".join(filter(str.strip, map(str.rstrip, "".join(reader.pieces).split("\n"))))
    if text and (read < len(html) or len(text) > max_chars):
        start = text[: max(0, max_chars - len(TRUNCATED) - 1)]
        lines = start.rpartition("\n")[0]
        return f"{lines or start}\n{TRUNCATED}"
    return text


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.size = 0
        self._unseen = ""
        self._in_pre = self._in_cell = self._row_has_cells = False
        self._spanned = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen = tag
        elif tag in ("td", "th"):
            self._add(" | " * (self._row_has_cells + self._spanned))
            span = dict(attrs).get("colspan") or ""
            self._spanned = int(span) - 1 if re.fullmatch(r"[1-9]\d?", span) else 0
            self._in_cell = self._row_has_cells = True
        elif tag == "tr":
            self._in_cell, self._row_has_cells, self._spanned = False, False, 0
        self._in_pre |= tag == "pre"
        self._break_at(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._unseen:
            self._unseen = ""
        self._in_pre &= tag != "pre"
        self._in_cell &= tag not in ("td", "th", "table")
        self._break_at(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if not self._in_pre:
            data = re.sub(r"\s+", " ", data)
            if not self.pieces or self.pieces[-1][-1] in " \n":
                data = data.lstrip()
            if not data.strip() and self._row_has_cells and not self._in_cell:
                return
        self._add(data)

    def _break_at(self, tag: str) -> None:
        if tag in _LINES:
            self.handle_data(" ") if self._in_cell else self._add("\n")

    def _add(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            self.size += len(text.strip("\n"))
