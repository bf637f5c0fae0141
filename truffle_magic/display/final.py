"""What a cell keeps when it has ended. The same run always gives the same output."""

from truffle_magic.core.limits import KB
from truffle_magic.core.result import MimeBundle, Result
from truffle_magic.display import bundles
from truffle_magic.display.blocks import Size, render
from truffle_magic.display.for_model import for_model
from truffle_magic.display.rendered import Rendered, joined
from truffle_magic.display.transcript import Note, Output, Transcript

_MAX_BYTES = 600 * KB
_MIN_OUTPUT_CHARS = 200
MAX_OUTPUTS = 49  # JupyterLab hides whatever follows the 50th, which may be an error or a value.
_LEFT_OUT = Note("A display is left out here, since JupyterLab shows only 50 outputs of a cell.")
_ATTACH = Note("A display is left out here. To see it, run %truffle attach with the name below.")


def final_output(
    transcript: Transcript, output_chars: int = 16 * KB, most: int = MAX_OUTPUTS
) -> list[MimeBundle]:
    """The cell's outputs. Figures are outputs of their own, so that every tool can find them."""
    size = Size(output_chars, prose_chars=200 * KB)
    while size.output_chars > _MIN_OUTPUT_CHARS:
        if (pieces := _rendered_if_it_fits(transcript, size)) is not None:
            return _outputs(pieces, most)
        size = Size(size.output_chars // 2, max(size.prose_chars // 2, 4 * KB))
    return _outputs([render(block, size) for block in transcript.blocks], most)


def as_bundle(rendered: Rendered) -> MimeBundle:
    # The last two classes keep MathJax from reading "$5 to $9" as a formula.
    html = f'<div class="truffle tex2jax_ignore mathjax_ignore">{rendered.html}</div>'
    return {"text/html": html, "text/plain": rendered.text}


def _rendered_if_it_fits(transcript: Transcript, size: Size) -> list[Rendered] | None:
    """Gives up early, since a stop is waiting for the final output."""
    pieces, room = [], _MAX_BYTES
    for block in transcript.blocks:
        piece = render(block, size)
        pieces.append(piece)
        ours = (part for part in piece.parts if isinstance(part, Rendered))
        room -= sum(len((part.html + part.text).encode()) for part in ours)
        if room < 0:
            return None
    return pieces


def _outputs(pieces: list[Rendered], most: int) -> list[MimeBundle]:
    parts = _within_the_limit(joined(pieces).parts, most)
    return [as_bundle(part) if isinstance(part, Rendered) else part for part in parts]


def _within_the_limit(parts: list[MimeBundle | Rendered], most: int) -> list[MimeBundle | Rendered]:
    """Images give up their outputs first, the last one first, since they can move into the HTML."""
    if len(parts) <= most:
        return parts
    displays = {n: part for n, part in enumerate(parts) if not isinstance(part, Rendered)}
    previews = {n: bundles.preview(display) for n, display in displays.items()}
    apart = sorted(displays, key=lambda n: bool(previews[n]))[:most]

    def count() -> int:
        stretches = sum(n not in apart for n in (0, *(n + 1 for n in apart)) if n < len(parts))
        return len(apart) + stretches

    while count() > most:
        apart.pop()

    def placed(n: int, part: MimeBundle | Rendered) -> Rendered:
        if isinstance(part, Rendered):
            return part
        if n in apart:
            return Rendered(after=(part,))
        text = for_model(part, _MIN_OUTPUT_CHARS)
        if previews[n]:
            return Rendered(previews[n], text)
        blocks = (_LEFT_OUT, Output(Result(text), outcome="success")) if most > 1 else (_ATTACH,)
        return joined(render(block, Size(KB, KB)) for block in blocks)

    return joined(placed(n, part) for n, part in enumerate(parts)).parts
