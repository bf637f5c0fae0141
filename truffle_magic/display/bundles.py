"""Rich output from Python code: what goes inside a block, and what needs an output of its own."""

import base64
import html
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from truffle_magic.core.limits import KB, MB
from truffle_magic.core.result import MimeBundle, metadata_of
from truffle_magic.core.text import shorten
from truffle_magic.display import markup

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_MAX_PREVIEW_BYTES = 400 * KB
_MAX_DATA_CHARS = 8 * MB
_MAX_TEXT_CHARS = 256 * KB
_INLINE: dict[str, Callable[[str], str]] = {
    "text/html": str,
    "text/markdown": markup.markdown,
    "text/latex": lambda tex: markup.typeset(tex, "div"),
}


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


def storable_metadata(metadata: object) -> dict[str, Any]:
    with suppress(TypeError, ValueError, RecursionError):
        if len(encoded := json.dumps(metadata, default=str)) <= _MAX_TEXT_CHARS:
            return dict(json.loads(encoded, parse_constant=lambda _: None))
    return {}


def kind_of(bundle: MimeBundle) -> str:
    if is_figure(bundle):
        return "figure"
    return "table" if "<table" in bundle.get("text/html", "") else "other"


def is_figure(item: str | MimeBundle) -> bool:
    """Images, and whatever only the front end can draw, such as an interactive plot."""
    if isinstance(item, str):
        return False
    return "<script" in item.get("text/html", "") or any(
        kind.startswith(("image/", "application/")) for kind in item
    )


def is_rich(bundle: MimeBundle) -> bool:
    return any(kind in bundle for kind in _INLINE)


def preview(bundle: MimeBundle) -> str:
    """An image as HTML, at its size in a cell. Empty if there is none, or if it is large."""
    for kind in ("image/png", "image/jpeg", "image/svg+xml"):
        data = bundle.get(kind)
        if isinstance(data, str) and len(data) <= _MAX_PREVIEW_BYTES:
            encoded = base64.b64encode(data.encode()).decode() if "svg" in kind else data
            source = html.escape(f"data:{kind};base64,{encoded}")
            size = _size(metadata_of(bundle).get(kind))
            return f'<div class="truffle-rich"><img alt="A figure"{size} src="{source}"></div>'
    return ""


def inline_html(bundle: MimeBundle, max_chars: int) -> str | None:
    """Empty if it has none. None if it is too large, since cutting HTML would break it."""
    for kind, as_html in _INLINE.items():
        if isinstance(data := bundle.get(kind), str):
            return as_html(data) if len(data) <= max_chars else None
    return ""


def _size(metadata: object) -> str:
    sides = metadata if isinstance(metadata, dict) else {}
    given = [side for side in ("width", "height") if isinstance(sides.get(side), int | float)]
    return "".join(f' {side}="{sides[side]}"' for side in given)
