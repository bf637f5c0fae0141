"""Gets a call's figures drawn, and to the model."""

import base64
import sys
from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Image, Result
from truffle_magic.core.text import with_notes
from truffle_magic.files.images import image_result

_MAX_SENT = 4


def draw_open_figures(shell: InteractiveShell) -> None:
    """As the end of a cell does, where the inline backend is in use."""
    backend = sys.modules.get("matplotlib_inline.backend_inline")
    if backend and backend.flush_figures in shell.events.callbacks["post_execute"]:
        backend.flush_figures()


def with_images(result: Result, limits: Limits) -> Result:
    bundles = [item for item in result.shown or () if not isinstance(item, str)]
    encoded = [data for b in bundles if (data := b.get("image/png") or b.get("image/jpeg"))]
    images: list[Image] = []
    notes = [f"[Only the last {_MAX_SENT} figures are attached.]"] * (len(encoded) > _MAX_SENT)
    for text in encoded[-_MAX_SENT:]:
        try:
            data = base64.b64decode(text)
            if len(data) > limits.max_image_bytes:
                raise TruffleError(f"A figure has {len(data):,} bytes. Draw a smaller one.")
            images += image_result(data, "A figure").images
        except (TruffleError, ValueError) as error:
            notes.append(f"[Not attached. {error}]")
    return replace(result, text=with_notes(result.text, *notes), images=tuple(images))
