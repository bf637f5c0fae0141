"""A display as text that a model can use: its own, a chart's specification, or its HTML's words."""

import base64
import json
import re
import struct
from collections.abc import Mapping
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any

from truffle_magic.core.limits import KB, MB
from truffle_magic.core.result import MimeBundle
from truffle_magic.core.text import TRUNCATED, clip, shorten

_MAX_CHARS = 16 * KB
_SMALL_SVG = 2 * KB
_SAYS_NOTHING = re.compile(r"<[\w.<>]+( object| object at 0x\w+| at 0x\w+)>|alt\.\w+\(\.\.\.\)|")
_ADDRESS = re.compile(r" at 0x\w+")
_LOOKS = {"template", "hovertemplate", "config", "$schema", "domain", "anchor", "legendgroup"}
_SAMPLE = 12
_TYPED_ARRAYS = dict(zip("i1 u1 i2 u2 i4 u4 f4 f8".split(), "bBhHiIfd", strict=True))  # noqa: SIM905
_ALTAIR_CALL = "})({"  # Its HTML ends by calling a function with the specification.
_UNSEEN = ("script", "style", "metadata")
_LINES = {"br", "caption", "div", "li", "p", "pre", "table", "text", "title", "tr"}
_LINES |= {f"h{n}" for n in range(1, 7)}
_CHUNK = 32 * KB
_MAX_READ = 2 * MB


def for_model(bundle: MimeBundle, max_chars: int = _MAX_CHARS) -> str:
    """Takes a bundle as IPython makes it, or as a notebook file holds it."""
    return shorten(own_text(bundle) or _described(bundle, max_chars), max_chars)


def own_text(bundle: MimeBundle) -> str:
    """Its Markdown or plain text, unless that only names a class and there is more to tell."""
    plain = _text(bundle, "text/plain")
    is_rich = any(kind != "text/plain" for kind in bundle)
    says_nothing = is_rich and _SAYS_NOTHING.fullmatch(plain.strip())
    return _text(bundle, "text/markdown") or ("" if says_nothing else plain)


def _described(bundle: MimeBundle, max_chars: int) -> str:
    html, plain = _text(bundle, "text/html"), _ADDRESS.sub("", _text(bundle, "text/plain"))
    with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
        if chart := _chart(bundle, html):
            return chart
    if text := _html_text(html, max_chars) or _text(bundle, "text/latex"):
        return text
    if svg := _text(bundle, "image/svg+xml"):
        words = svg if len(svg) <= _SMALL_SVG else _html_text(svg, max_chars)
        return f"[An SVG image]\n{words}".rstrip()
    for kind, value in bundle.items():
        if kind.endswith("json") and isinstance(value, Mapping | list) and "widget" not in kind:
            return json.dumps(value, ensure_ascii=False, default=str)
    return plain or (f"[A display of {', '.join(bundle)}]" if html or any(bundle.values()) else "")


def _text(bundle: MimeBundle, kind: str) -> str:
    value: Any = bundle.get(kind) or ""
    return "".join(map(str, value)) if isinstance(value, list) else str(value)


def _chart(bundle: MimeBundle, html: str) -> str:
    """Empty if it is no chart."""
    for kind, spec in bundle.items():
        if kind.startswith("application/vnd.plotly."):
            return _worded("Plotly", spec)
        if kind.startswith("application/vnd.vega"):
            return _worded("Vega", json.loads(spec) if isinstance(spec, str) else spec)
    if "vegaEmbed" in html and (call := html.find(_ALTAIR_CALL)) >= 0:
        return _worded("Vega", json.JSONDecoder().raw_decode(html, call + len(_ALTAIR_CALL) - 1)[0])
    return ""


def _worded(library: str, spec: Mapping[str, Any]) -> str:
    return f"[A {library} chart] {json.dumps(_sampled(spec), ensure_ascii=False, default=str)}"


def _sampled(value: Any, depth: int = 0) -> Any:
    if isinstance(value, Mapping):
        if "bdata" in value and (code := _TYPED_ARRAYS.get(value.get("dtype", ""))):
            data = base64.b64decode(value["bdata"])
            numbers = _sampled(struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data))
            return {"shape": value["shape"], "values": numbers} if "shape" in value else numbers
        # Deeper down, such a name may be a column of the data.
        kept = {key: item for key, item in value.items() if depth > 2 or key not in _LOOKS}
        return {key: _sampled(item, depth + 1) for key, item in kept.items()}
    if isinstance(value, list | tuple):
        sample = [_sampled(item, depth + 1) for item in value[:_SAMPLE]]
        if len(value) <= _SAMPLE:
            return sample
        numbers = [n for n in value if isinstance(n, int | float) and n == n]
        extent = f", from {min(numbers):.6g} to {max(numbers):.6g}" if numbers else ""
        return [*sample, f"… {len(value):,} in all{extent}"]
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return clip(value, 200) if isinstance(value, str) else value


def _html_text(html: str, max_chars: int) -> str:
    """Reads only as far as it needs to, and says so if that is not to the end."""
    reader, read = _HtmlReader(), 0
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


class _HtmlReader(HTMLParser):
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
            if self._in_cell:
                self.handle_data(" ")
            else:
                self._add("\n")

    def _add(self, text: str) -> None:
        if text:
            self.pieces.append(text)
            self.size += len(text.strip("\n"))
