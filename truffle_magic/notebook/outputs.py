"""A cell's outputs for the model: what they are, or what they say."""

import base64
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Image, Result
from truffle_magic.core.terminal import resolve, strip_colour
from truffle_magic.core.text import plural, shorten, with_notes
from truffle_magic.display.for_model import for_model
from truffle_magic.files.images import image_result
from truffle_magic.notebook.cells import Outputs
from truffle_magic.notebook.excerpt import excerpt
from truffle_magic.secrets.masking import Secrets

_MAX_FIGURES = 4
_PIXELS = ("image/png", "image/jpeg")
# Notebooks that 0.1.0 saved hold this line, and its recordings hashed their cells without it.
_REPLAYED = re.compile(r"^Replayed from .* No model was asked\.$\n*", re.MULTILINE)


def listed(outputs: Outputs) -> str:
    """Such as ``12 printed lines, 1 table``. It tells no value."""
    counts = Counter[str]()
    for output in outputs:
        kind = _kind(output)
        counts[kind] += len(_joined(output.get("text")).splitlines()) if "text" in output else 1
    return ", ".join(plural(count, kind) for kind, count in counts.items() if kind)


def for_the_model(outputs: Outputs, secrets: Secrets, limits: Limits) -> Result:
    """Masked text within `limits.max_result_bytes`, and the last few figures as images."""
    room = limits.max_result_bytes
    texts = (_text(output, 2 * room).strip("\n") for output in outputs)
    text = excerpt("\n".join(filter(None, texts)), secrets, room)
    figures = [{kind: _joined(_data(each).get(kind)) for kind in _PIXELS} for each in outputs]
    return replace(with_images(Result(text, shown=tuple(figures)), limits), shown=None)


def with_images(result: Result, limits: Limits) -> Result:
    bundles = [item for item in result.shown or () if not isinstance(item, str)]
    encoded = [data for b in bundles if (data := b.get("image/png") or b.get("image/jpeg"))]
    images: list[Image] = []
    notes = []
    if len(encoded) > _MAX_FIGURES:
        notes.append(f"[Only the last {_MAX_FIGURES} figures are attached.]")
    for text in encoded[-_MAX_FIGURES:]:
        try:
            data = base64.b64decode(text)
            if len(data) > limits.max_image_bytes:
                raise TruffleError(f"A figure has {len(data):,} bytes. Draw a smaller one.")
            images += image_result(data, "A figure").images
        except (TruffleError, ValueError) as error:
            notes.append(f"[Not attached. {error}]")
    return replace(result, text=with_notes(result.text, *notes), images=tuple(images))


def _kind(output: Mapping[str, Any]) -> str:
    data = _data(output)
    if "text" in output:
        return "printed line"
    if "ename" in output:
        return "error"
    if any(word in kind for kind in data for word in ("image/", "plotly", "vega")):
        return "figure"
    if "<table" in _joined(data.get("text/html")):
        return "table"
    return "display" if any(data.values()) else ""


def _text(output: Mapping[str, Any], max_chars: int) -> str:
    if "ename" in output:
        lines = output.get("traceback")
        text = "\n".join(map(str, lines)) if isinstance(lines, list) else ""
        text = text or f"{output['ename']}: {output.get('evalue')}"
    else:
        text = _joined(output.get("text")) or _REPLAYED.sub("", for_model(_data(output), max_chars))
    return strip_colour(resolve(shorten(text, max_chars)))


def _data(output: Mapping[str, Any]) -> Mapping[str, Any]:
    data = output.get("data")
    return data if isinstance(data, dict) else {}


def _joined(text: object) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")
