"""What a cell keeps when it has ended. The same run always gives the same output."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from truffle_magic.core.limits import KB
from truffle_magic.core.result import MimeBundle
from truffle_magic.display.blocks import Rendered, Size, joined, render
from truffle_magic.display.transcript import Transcript

_MAX_BYTES = 600 * KB
_MIN_OUTPUT_CHARS = 200


def final_output(transcript: Transcript, output_chars: int = 16 * KB) -> list[MimeBundle]:
    """The cell's outputs. Figures are outputs of their own, so that every tool can find them."""
    size = Size(output_chars, prose_chars=200 * KB)
    while size.output_chars > _MIN_OUTPUT_CHARS:
        if (pieces := _rendered_if_it_fits(transcript, size)) is not None:
            return list(_outputs(pieces))
        size = Size(size.output_chars // 2, max(size.prose_chars // 2, 4 * KB))
    return list(_outputs([render(block, size) for block in transcript.blocks]))


def as_bundle(rendered: Rendered, *, styled: bool = False) -> MimeBundle:
    # The last two classes keep MathJax from reading "$5 to $9" as a formula.
    html = f'<div class="truffle tex2jax_ignore mathjax_ignore">{rendered.html}</div>'
    return {"text/html": (style("final") if styled else "") + html, "text/plain": rendered.text}


@functools.cache
def style(*sheets: str) -> str:
    css = "".join(Path(__file__).with_name(f"{name}.css").read_text("utf-8") for name in sheets)
    css = re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL)
    return "<style>" + re.sub(r"\s*([{};,])\s*", r"\1", " ".join(css.split())) + "</style>"


def _rendered_if_it_fits(transcript: Transcript, size: Size) -> list[Rendered] | None:
    """Gives up early, since a stop is waiting for the final output."""
    pieces, room = [], _MAX_BYTES
    for block in transcript.blocks:
        pieces.append(piece := render(block, size))
        if (room := room - len(piece.html.encode()) - len(piece.text.encode())) < 0:
            return None
    return pieces


def _outputs(pieces: list[Rendered]) -> Iterator[MimeBundle]:
    start = 0
    for end, piece in enumerate(pieces, 1):
        if piece.figures or end == len(pieces):
            if (part := joined(pieces[start:end])).html:
                yield as_bundle(part, styled=start == 0)
            yield from piece.figures
            start = end
