"""What a running cell shows. Settled blocks are sent once, so traffic follows the output."""

import functools
import math
import re
import time
from dataclasses import dataclass
from pathlib import Path

from truffle_magic.core.limits import KB
from truffle_magic.core.result import MimeBundle
from truffle_magic.core.text import duration
from truffle_magic.display import markup
from truffle_magic.display.blocks import Size, render, render_latest
from truffle_magic.display.rendered import Rendered, joined
from truffle_magic.display.transcript import Note, Transcript

_SIZE = Size(output_chars=4 * KB, prose_chars=6 * KB, live=True)
_SEAL_AT = 6 * KB
_MAX_BLOCKS = 12

STEPS_LEFT_OUT = render(Note("The steps in between will show when the cell ends."), _SIZE)
_NOT_YET = render(Note("A chart or a large table will show here when the call ends."), _SIZE)


@dataclass(frozen=True)
class Frame:
    body: Rendered | MimeBundle
    final: bool
    """The body will not change again, and the next frame goes below it."""


class Frames:
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._rendered = 0
        self._unsealed = Rendered()
        self._sealed: list[Rendered | MimeBundle] = []

    def next(self) -> Frame:
        transcript = self.transcript
        settled = transcript.settled
        while self._rendered < settled and not self._sealed:
            block = render(transcript.blocks[self._rendered], _SIZE)
            self._unsealed = joined([self._unsealed, block])
            self._rendered += 1
            if self._unsealed.after or len(self._unsealed.html) >= _SEAL_AT:
                self._sealed, self._unsealed = self._unsealed.parts, Rendered()
        if self._sealed:
            return Frame(self._sealed.pop(0), final=True)
        blocks = transcript.blocks[self._rendered :]
        if aside := transcript.aside:
            blocks.append(aside)
        changing = render_latest(blocks, _SIZE, _MAX_BLOCKS)
        parts = joined([self._unsealed, changing]).parts
        return Frame(joined(p if isinstance(p, Rendered) else _NOT_YET for p in parts), final=False)


@functools.cache
def style_sheet() -> str:
    sheets = (Path(__file__).with_name(name) for name in ("output.css", "live.css"))
    css = "".join(sheet.read_text("utf-8") for sheet in sheets)
    css = re.sub(r"/\*.*?\*/", "", css, flags=re.DOTALL)
    return f"<style>{' '.join(css.split())}</style>"


def question(transcript: Transcript) -> str:
    """The call that is waiting for the user's yes, in full and as plain text."""
    asking = (block for block in transcript.running() if block.result.asking)
    return joined(render(block, _SIZE) for block in asking).text


def activity(transcript: Transcript) -> str:
    status = transcript.status
    if status.deadline is None:
        return status.text
    return f"{status.text} in {max(0, math.ceil(status.deadline - time.monotonic()))} s"


def status_line(doing: str, elapsed: float, details: str, hint: str) -> Rendered:
    clock = duration(elapsed)
    if elapsed >= 3600:  # The page takes a line that stands still for silence.
        clock += f" {int(elapsed) % 60:02} s"
    rest = " · ".join(filter(None, [clock, details]))
    below = f'<div class="truffle-dim truffle-hint">{markup.escape(hint)}</div>' if hint else ""
    html = (
        f'<div class="truffle-status" role="status"><b>{markup.escape(doing)}</b>'
        f' <span class="truffle-dim">· {markup.escape(rest)}</span>{below}</div>'
    )
    return Rendered(html, f"{doing} · {rest}\n{hint}".rstrip())


def asking_line() -> Rendered:
    """JupyterLab runs no cell after an unanswered question until its own interrupt is used.

    So there, this line's button stands in for Stop. The line holds no clock, to keep its focus.
    """
    text = "Waiting for your answer"
    button = interrupt_button("Stop", "truffle-interrupt")
    return Rendered(f'<div class="truffle-asking" role="status">{button}<b>{text}</b></div>', text)


def interrupt_button(label: str, css_class: str) -> str:
    return (
        f'<button class="{css_class} jupyter-button" '
        f'data-commandlinker-command="notebook:interrupt-kernel">{label}</button>'
    )
