"""Rich output from Python code: what goes inside a block, and what needs an output of its own."""

import base64
import html
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from truffle_magic.core.limits import KB, MB
from truffle_magic.core.result import MimeBundle
from truffle_magic.core.text import shorten
from truffle_magic.display import markup

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_MAX_PREVIEW_BYTES = 400 * KB
_MAX_DATA_CHARS = 8 * MB
_MAX_TEXT_CHARS = 256 * KB


def storable(data: Mapping[str, Any]) -> MimeBundle:
    """What a notebook can hold of some display data: images in base64, and nothing huge."""
    text = shorten(str(data.get("text/plain", "")), _MAX_TEXT_CHARS)
    bundle = {}
    for kind, value in data.items():
        if isinstance(value, bytes):
            value = base64.b64encode(value).decode()
        if kind == "text/plain" or not value:
            continue
        with suppress(TypeError, ValueError, RecursionError):
            encoded = value if isinstance(value, str) else json.dumps(value, default=str)
            if len(encoded) > _MAX_DATA_CHARS:
                text += f"\n[Its {kind} is over {_MAX_DATA_CHARS // MB} MB, and is left out.]"
            elif isinstance(value, str):
                bundle[str(kind)] = value
            elif kind.endswith("json"):
                bundle[kind] = json.loads(encoded, parse_constant=lambda _: None)
    return {**bundle, "text/plain": text}


def is_figure(item: str | MimeBundle) -> bool:
    """Images, and whatever only the front end can draw, such as an interactive plot."""
    if isinstance(item, str):
        return False
    return "<script" in item.get("text/html", "") or any(
        kind.startswith(("image/", "application/")) for kind in item
    )


def preview(bundle: MimeBundle) -> str:
    """A figure, as it shows while the cell runs."""
    for kind in ("image/png", "image/jpeg", "image/svg+xml"):
        data = bundle.get(kind)
        if isinstance(data, str) and len(data) <= _MAX_PREVIEW_BYTES:
            encoded = base64.b64encode(data.encode()).decode() if "svg" in kind else data
            source = html.escape(f"data:{kind};base64,{encoded}")
            return f'<div class="truffle-rich"><img alt="A figure" src="{source}"></div>'
    return '<p class="truffle-note">A figure will show here when the cell ends.</p>'


def inline_html(bundle: MimeBundle, max_chars: int) -> str:
    """Empty if it has none, or if it is too large: cutting HTML would break it."""
    for kind in ("text/html", "text/markdown"):
        if isinstance(data := bundle.get(kind), str) and len(data) <= max_chars:
            return data if kind == "text/html" else markup.markdown(data)
    return ""
