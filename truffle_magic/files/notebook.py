"""A notebook's cells as text, from nbformat 4 or 3."""

import json
import re
from collections.abc import Iterator
from typing import Any

from truffle_magic.core.limits import MB, Limits
from truffle_magic.core.text import cut_note, head

# Parsing takes a few times this much memory, and no stop gets in until it ends.
MAX_BYTES = 100 * MB
_OUTPUT_LIMITS = Limits(max_result_lines=12, max_result_bytes=600)
_INLINE_IMAGE = re.compile(r"data:(image/[\w.+-]+);base64,[\w+/=]+")
_IMAGES_IN_FORMAT_3 = {"png": "image/png", "jpeg": "image/jpeg", "svg": "image/svg+xml"}


def cells(text: str) -> list[str] | None:
    """The text of each cell, with a short form of its output. None if this is no notebook."""
    try:
        notebook = json.loads(text)
        found = (
            cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"]
        )
        return [_cell(number, cell) for number, cell in enumerate(found, 1)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _cell(number: int, cell: dict[str, Any]) -> str:
    kind = cell.get("cell_type", "")
    source = _INLINE_IMAGE.sub(r"[\1]", "".join(cell.get("source") or cell.get("input") or ""))
    if kind == "heading":
        kind, source = "markdown", f"{'#' * min(cell.get('level', 1), 6)} {source}"
    text = f"# %% cell {number} [{kind}]\n{_ended(source)}"
    bundles = [*(cell.get("attachments") or {}).values(), *(cell.get("outputs") or ())]
    parts = [part for bundle in bundles for part in _parts(bundle) if part]
    if output := "".join([*map(_ended, parts[:-1]), *parts[-1:]]):
        start = head(output, _OUTPUT_LIMITS)
        text += f"# output:\n{_ended(start)}"
        if len(start) < len(output):
            text += cut_note("Use python for the rest.\n")
    return text


def _parts(bundle: dict[str, Any]) -> Iterator[str]:
    for key, value in bundle.get("data", bundle).items():
        if key in ("text", "text/plain", "ename", "evalue"):
            yield "".join(value or "")
        elif (media := _IMAGES_IN_FORMAT_3.get(key, key)).startswith("image/"):
            yield f"[{media}]"


def _ended(text: str) -> str:
    return text.removesuffix("\n") + "\n"
