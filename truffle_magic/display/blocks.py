"""One block as HTML and as plain text, within a size."""

import functools
import json
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.result import MimeBundle, Result
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import INTERRUPTED, one_line, plural, shorten, tail
from truffle_magic.display import bundles, markup
from truffle_magic.display.ansi import coloured
from truffle_magic.display.transcript import Block, CallBlock, Note, Output, Prose

_MARKS = {None: "●", "success": "✓", "failed": "✗", "interrupted": "■"}
_WORDS = {None: "running", "success": "", "failed": "failed", "interrupted": INTERRUPTED}
# Not in final.css: every saved output holds that sheet, and nbval would fail on a change to it.
_FAILED = "color:var(--jp-error-color1, red)"
_HEADING_CHARS = 100
_LIVE_LINES = 20
_LIVE_STEPS = 5
_SCROLL_BACK = Limits(max_result_lines=500, max_result_bytes=16 * KB)
_UNLIMITED = 10**9


@dataclass(frozen=True)
class Size:
    output_chars: int
    prose_chars: int
    live: bool = False


@dataclass(frozen=True)
class Rendered:
    html: str = ""
    text: str = ""
    figures: tuple[MimeBundle, ...] = ()
    """To be published after it, each as an output of its own."""


def joined(pieces: Iterable[Rendered]) -> Rendered:
    pieces = list(pieces)
    return Rendered(
        "".join(piece.html for piece in pieces),
        "\n".join(piece.text for piece in pieces if piece.text),
        tuple(figure for piece in pieces for figure in piece.figures),
    )


def render(block: Block, size: Size) -> Rendered:
    match block:
        case Prose():
            return _prose(block, size)
        case Note(text, failed=True):
            html = f'<p class="truffle-note" style="{_FAILED}"><b>✗ {markup.escape(text)}</b></p>'
            return Rendered(html, f"✗ {text}")
        case Note(text):
            return Rendered(f'<p class="truffle-note">{markup.escape(text)}</p>', text)
        case CallBlock():
            return _call(block, size)
        case Output() if size.live:  # With room to scroll back, as it is all that the cell shows.
            return _scroll_back(block.result)
        case Output():
            return _output(block.result, size, running=block.outcome is None)


def render_latest(blocks: list[Block], size: Size, count: int) -> Rendered:
    hidden = [Note(f"{plural(len(blocks) - count, 'earlier step')}…")] * (len(blocks) > count)
    return joined(render(block, size) for block in [*hidden, *blocks[-count:]])


def _prose(block: Prose, size: Size) -> Rendered:
    text = block.text.strip("\n")
    if not text.strip():
        return Rendered()
    if size.live and len(text) > size.prose_chars:
        cut = text.find("\n", -size.prose_chars) + 1 or len(text) - size.prose_chars
        in_code = f"\n{text[:cut]}".count("\n```") % 2
        text = "…\n\n" + "```\n" * in_code + text[cut:]
    else:
        text = shorten(text, size.output_chars if block.thinking else size.prose_chars)
    html = f'<div class="truffle-prose">{markup.markdown(text)}</div>'
    if block.thinking:
        thought = f'<details class="truffle-thinking"><summary>Thinking</summary>{html}</details>'
        return Rendered(thought, "(thinking)")
    return Rendered(html, markup.visible(text))


def _call(block: CallBlock, size: Size) -> Rendered:
    outcome = block.outcome  # Read first: the result is final by the time that this is set.
    result = block.result
    if result.asking:
        size = Size(_UNLIMITED, _UNLIMITED, live=True)
    subject, source = _arguments(block, size, whole=result.asking)
    steps = Rendered()
    if block.sub_agent:
        count = _LIVE_STEPS if size.live else _UNLIMITED
        steps = render_latest(block.sub_agent.blocks[:], size, count)
        steps = Rendered(
            f'<div class="truffle-steps">{steps.html}</div>', steps.text, steps.figures
        )
    output = _output(result, size, running=outcome is None and not result.asking)
    body = joined([source, steps, output])
    mark, word = _MARKS[outcome], "waiting for your answer" if result.asking else _WORDS[outcome]
    closed = block.look.folded and outcome == "success"
    html = (
        f'<details class="truffle-call truffle-{outcome or "running"}"{"" if closed else " open"}>'
        f'<summary><span class="truffle-mark">{mark}</span> <b>{markup.escape(block.name)}</b> '
        f"<code>{markup.escape(subject)}</code> "
        f'<span class="truffle-state">{word}</span></summary>{body.html}</details>'
    )
    heading = " ".join(filter(None, [mark, block.name, markup.visible(subject), word]))
    return Rendered(html, f"{heading}\n{textwrap.indent(body.text, '  ')}".rstrip(), body.figures)


def _arguments(block: CallBlock, size: Size, *, whole: bool) -> tuple[str, Rendered]:
    """A few words for the heading, and the arguments in full if those are not all."""
    look, arguments, language = block.look, block.arguments, block.look.language
    if look.subject:
        return one_line(str(arguments.get(look.subject, "")), _HEADING_CHARS), Rendered()
    if isinstance(source := arguments.get(look.source), str):
        others = _call_syntax({k: v for k, v in arguments.items() if k != look.source and whole})
        source = source.strip("\n") + f"\n# {others}" * bool(others)
    else:
        source = _call_syntax(arguments)
    if "\n" not in source and len(source) <= _HEADING_CHARS and not whole:
        return source, Rendered()
    subject = "" if language else one_line(source, _HEADING_CHARS)
    source = shorten(source, size.output_chars)
    html = f'<pre class="truffle-source">{markup.code(source, language)}</pre>'
    return subject, Rendered(html, markup.visible(source))


def _call_syntax(arguments: Mapping[str, Any]) -> str:
    return " ".join(
        value
        if name in ("path", "pattern") and isinstance(value, str)
        else f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in arguments.items()
        if value is not None
    )


def _scroll_back(result: Result) -> Rendered:
    if result.shown is not None:
        return _output(result, Size(_SCROLL_BACK.max_result_bytes, 0, live=True), running=True)
    return _last_lines(result.text)


@functools.lru_cache(maxsize=64)  # Most jobs have printed nothing since the last tick.
def _last_lines(text: str) -> Rendered:
    return _item(tail(text, _SCROLL_BACK), _UNLIMITED, live=True, running=False)


def _output(result: Result, size: Size, *, running: bool) -> Rendered:
    if result.diff:
        diff = shorten(_without_file_names(result.diff).rstrip("\n"), size.output_chars)
        return Rendered(_box(markup.diff(diff), "truffle-diff"), markup.visible(diff))
    items = (result.text,) if result.shown is None else result.shown
    if running:
        items = items[-_LIVE_STEPS:]
    chars = size.output_chars // max(1, sum(not bundles.is_figure(item) for item in items))
    return joined(_item(item, max(chars, 200), size.live, running) for item in items)


def _item(item: str | MimeBundle, chars: int, live: bool, running: bool) -> Rendered:
    if not isinstance(item, str):
        text = shorten(str(item.get("text/plain", "")), chars)
        if bundles.is_figure(item):
            return Rendered(bundles.preview(item), text) if live else Rendered(figures=(item,))
        if html := bundles.inline_html(item, 4 * chars):
            return Rendered(f'<div class="truffle-rich">{html}</div>', strip_colour(text))
        item = text
    if not (text := item.rstrip("\n")):
        return Rendered()
    if running:
        text = "\n".join(text[-chars:].split("\n")[-_LIVE_LINES:])
    text = shorten(text, chars)
    return Rendered(_box(coloured(text), "truffle-tail"), markup.visible(strip_colour(text)))


def _box(html: str, kind: str) -> str:
    # The line break is the one that HTML drops after <pre>, so the text keeps its own.
    return f'<div class="truffle-output {kind} jp-RenderedText"><pre>\n{html}</pre></div>'


def _without_file_names(diff: str) -> str:
    return diff.split("\n", 2)[-1] if diff.startswith("--- ") else diff
