"""A display as text that a model can use, where its own plain text says nothing."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from truffle_magic.core.limits import KB
from truffle_magic.core.result import MimeBundle
from truffle_magic.core.text import shorten
from truffle_magic.display import charts
from truffle_magic.display.html_text import html_text

_MAX_CHARS = 16 * KB
_SMALL_SVG = 2 * KB
_SAYS_NOTHING = re.compile(r"<[\w.<>]+( object| object at 0x\w+| at 0x\w+)>|alt\.\w+\(\.\.\.\)|")
_ADDRESS = re.compile(r" at 0x\w+")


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
        if chart := charts.described(bundle, html):
            return chart
    if text := html_text(html, max_chars) or _text(bundle, "text/latex"):
        return text
    if svg := _text(bundle, "image/svg+xml"):
        words = svg if len(svg) <= _SMALL_SVG else html_text(svg, max_chars)
        return f"[An SVG image]\n{words}".rstrip()
    for kind, value in bundle.items():
        if kind.endswith("json") and isinstance(value, Mapping | list) and "widget" not in kind:
            return json.dumps(value, ensure_ascii=False, default=str)
    return plain or (f"[A display of {', '.join(bundle)}]" if html or any(bundle.values()) else "")


def _text(bundle: MimeBundle, kind: str) -> str:
    value: Any = bundle.get(kind) or ""
    return "".join(map(str, value)) if isinstance(value, list) else str(value)
