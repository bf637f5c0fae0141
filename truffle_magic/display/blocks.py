"""One block as HTML and as plain text, within a size.

Notebooks save this HTML, and nbval compares it. So it says only what each part is, in elements and
classes that any front end draws legibly. The look is in output.css, which no notebook holds.
"""

import functools
import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truffle_magic.core.events import Outcome
from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.result import Display, MimeBundle, Result
from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import INTERRUPTED, one_line, plural, shorten, tail
from truffle_magic.display import bundles, markup
from truffle_magic.display.ansi import coloured
from truffle_magic.display.for_model import for_model, own_text
from truffle_magic.display.rendered import Rendered, enclosed, joined
from truffle_magic.display.transcript import (
    Alarm,
    Block,
    CallBlock,
    Caption,
    Note,
    Output,
    Prose,
    Said,
)

_MARKS = {None: "●", "success": "✓", "failed": "✗", "interrupted": "■"}
_WORDS = {None: "running", "success": "", "failed": "failed", "interrupted": INTERRUPTED}
# The only styles. Without them, a long output would bury the answer wherever our sheet is missing.
_SCROLLS = "max-height:30em;overflow:auto"
_SCROLLS_FROM_ITS_END = f"{_SCROLLS};display:flex;flex-direction:column-reverse"
_LINES_WITHOUT_SCROLLING = 20
_HEADING_CHARS = 100
_SETBACK_CHARS = 50
_LIVE_LINES = 20
_LIVE_STEPS = 5
_SCROLL_BACK = Limits(max_result_lines=500, max_result_bytes=16 * KB)
_UNLIMITED = 10**9


@dataclass(frozen=True)
class Size:
    output_chars: int
    prose_chars: int
    live: bool = False


def render(block: Block, size: Size) -> Rendered:
    match block:
        case Prose():
            return _prose(block, size)
        case Alarm(text):
            html = f"<b>⚠ {markup.escape(text)}</b>"
            html = f'<div class="truffle-alarm alert alert-danger" role="alert">{html}</div>'
            return Rendered(html, f"⚠ {text}")
        case Caption(text):
            return Rendered(f'<p class="truffle-note truffle-caption">{markup.escape(text)}</p>')
        case Note(text, failed=True):
            html = f'<p class="truffle-note truffle-error"><b>✗ {markup.escape(text)}</b></p>'
            return Rendered(html, f"✗ {text}")
        case Note(text):
            return Rendered(f'<p class="truffle-note">{markup.escape(text)}</p>', text)
        case Said(text):
            text = shorten(text, size.prose_chars)
            html = "<b>You:</b> " + markup.escape(text).replace("\n", "<br>")
            html = f'<blockquote class="truffle-said">{html}</blockquote>'
            return Rendered(html, f"You: {markup.visible(text)}")
        case CallBlock():
            return _call(block, size)
        case Output() if size.live:  # With room to scroll back, as it is all that the cell shows.
            return _scroll_back(block.result)
        case Output():
            return _output(block.result, size, running=block.outcome is None)


def render_latest(blocks: list[Block], size: Size, count: int) -> Rendered:
    if (earlier := len(blocks) - count) > 0:
        blocks = [Note(f"{plural(earlier, 'earlier step')}…"), *blocks[earlier:]]
    return joined(render(block, size) for block in blocks)


def _prose(block: Prose, size: Size) -> Rendered:
    text = block.text.strip("\n")
    if not text.strip():
        return Rendered()
    if size.live and len(text) > size.prose_chars:
        cut = text.find("\n", -size.prose_chars) + 1 or len(text) - size.prose_chars
        is_in_code = f"\n{text[:cut]}".count("\n```") % 2
        text = ("…\n\n```\n" if is_in_code else "…\n\n") + text[cut:]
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
        steps = enclosed(steps, _nested, _nested)
    # A command's result is at its end, and so is the last that happened before a failure.
    from_start = outcome == "success" and block.look.language != "bash" and not block.look.folded
    running = outcome is None and not result.asking
    output = _output(result, size, running=running, from_start=from_start)
    mark, word, state = _state(block, outcome)
    closed = block.look.folded and outcome == "success"
    heading = " ".join(filter(None, [mark, block.name, markup.visible(subject), word]))

    def opening(body: Rendered) -> Rendered:
        html = (
            f'<details class="truffle-call truffle-{state}"{"" if closed else " open"}>'
            f"<summary>{_heading(mark, block.name, subject, word)}</summary>"
            f"{_indented(body)}</details>"
        )
        return Rendered(html, f"{heading}\n{textwrap.indent(body.text, '  ')}".rstrip())

    return enclosed(joined([source, steps, output]), opening, _continued)


def setback(block: CallBlock) -> Rendered:
    """One line for a call that did not go well, and is folded away."""
    mark, word, state = _state(block, block.outcome)
    subject, source = _arguments(block, Size(KB, KB), whole=False)
    for item in block.result.shown or ():
        if isinstance(item, Display) and item.kind == "error":
            error = strip_colour(item["text/plain"]).strip().rpartition("\n")[2]
            word += f": {one_line(error, _HEADING_CHARS)}"
    heading = _heading(mark, block.name, subject or one_line(source.text, _SETBACK_CHARS), word)
    return Rendered(f'<p class="truffle-note truffle-setback truffle-{state}">{heading}</p>')


def _state(block: CallBlock, outcome: Outcome | None) -> tuple[str, str, str]:
    """Its mark, its words and its class."""
    if block.result.refused:
        return "–", "you said no", "refused"
    if outcome == "interrupted" and not block.ran:
        return "–", "", "skipped"
    word = "waiting for your answer" if block.result.asking else _WORDS[outcome]
    return _MARKS[outcome], word, outcome or "running"


def _heading(mark: str, name: str, subject: str, word: str) -> str:
    code = f"<code>{markup.escape(subject)}</code> " if subject else ""
    return (
        f'<span class="truffle-mark">{mark}</span> <b>{markup.escape(name)}</b> '
        f'{code}<span class="truffle-state">{markup.escape(word)}</span>'
    )


def _indented(body: Rendered) -> str:
    return f'<blockquote class="truffle-body">{body.html}</blockquote>' if body.html else ""


def _continued(body: Rendered) -> Rendered:
    html = f'<div class="truffle-call truffle-continued">{_indented(body)}</div>'
    return Rendered(html, textwrap.indent(body.text, "  "))


def _nested(steps: Rendered) -> Rendered:
    return Rendered(f'<div class="truffle-steps">{steps.html}</div>', steps.text)


def _arguments(block: CallBlock, size: Size, *, whole: bool) -> tuple[str, Rendered]:
    """A few words for the heading, and the arguments in full if those are not all."""
    look, arguments, language = block.look, block.arguments, block.look.language
    if look.subject:
        subject = one_line(str(arguments.get(look.subject, "")), _HEADING_CHARS)
        return subject, _source(_beside_a_diff(block), "") if whole else Rendered()
    if isinstance(source := arguments.get(look.source), str):
        source = source.strip("\n")
        others = _call_syntax({k: v for k, v in arguments.items() if k != look.source})
        if whole and others:
            source += f"\n# {others}"
    else:
        source = _call_syntax(arguments)
    if "\n" not in source and len(source) <= _HEADING_CHARS and not whole:
        return source, Rendered()
    subject = "" if language else one_line(source, _HEADING_CHARS)
    return subject, _source(shorten(source, size.output_chars), language)


def _source(text: str, language: str) -> Rendered:
    html = f"<pre>{markup.code(text, language)}</pre>"
    html = f'<div class="truffle-source highlight jp-RenderedText">{html}</div>'
    return Rendered(html, markup.visible(text))


def _beside_a_diff(block: CallBlock) -> str:
    """Each argument, but a text of many lines is easier to read in the diff."""
    return "\n".join(
        f"{name}: see the diff"
        if block.result.diff and isinstance(value, str) and "\n" in value and name != "path"
        else f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in block.arguments.items()
    )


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
        size = Size(_SCROLL_BACK.max_result_bytes, 0, live=True)
        return _output(result, size, running=True)
    return _last_lines(result.text)


@functools.lru_cache(maxsize=64)  # Most jobs have printed nothing since the last tick.
def _last_lines(text: str) -> Rendered:
    return _text(tail(text, _SCROLL_BACK), _UNLIMITED)


def _output(result: Result, size: Size, *, running: bool, from_start: bool = False) -> Rendered:
    pieces = []
    if result.diff:
        diff = shorten(_without_file_names(result.diff).rstrip("\n"), size.output_chars)
        html = _boxed(markup.diff(diff), from_start=True)
        pieces.append(Rendered(html, markup.visible(diff)))
    items = result.shown or ()
    if result.shown is None and not result.diff:
        items = (result.text,)
    earlier = len(items) - _LIVE_STEPS
    if running and earlier > 0:
        pieces.append(render(Note(f"{plural(earlier, 'earlier output')}…"), size))
        items = items[earlier:]
    chars = max(200, size.output_chars // max(1, sum(not bundles.is_figure(i) for i in items)))
    for item in items:
        shown = item if isinstance(item, str) else _display(item, chars, size.live)
        if isinstance(shown, str):
            lines = shown.rstrip("\n")[-chars:].split("\n")
            shown = _text("\n".join(lines[-_LIVE_LINES:]) if running else shown, chars, from_start)
        pieces.append(shown)
    return joined(pieces)


def _display(bundle: MimeBundle, chars: int, live: bool) -> Rendered | str:
    """Gives its text if that is all that it has."""
    plain = str(bundle.get("text/plain", ""))
    if bundles.is_figure(bundle):
        preview = bundles.preview(bundle) if live else ""
        return Rendered(preview, shorten(plain, chars)) if preview else Rendered(after=(bundle,))
    if (html := bundles.inline_html(bundle, 4 * chars)) is None:
        return Rendered(after=(bundle,))
    if not html:
        return plain
    text = shorten(plain, chars) if own_text(bundle) else for_model(bundle, chars)
    return Rendered(f'<div class="truffle-rich">{html}</div>', strip_colour(text))


def _text(text: str, chars: int, from_start: bool = False) -> Rendered:
    if not (text := shorten(text.rstrip("\n"), chars)):
        return Rendered()
    return Rendered(_boxed(coloured(text), from_start), markup.visible(strip_colour(text)))


def _boxed(html: str, from_start: bool) -> str:
    classes, style = "truffle-output jp-RenderedText", ""
    if not from_start:
        classes += " truffle-tail"
    if html.count("\n") >= _LINES_WITHOUT_SCROLLING:
        style = f' style="{_SCROLLS if from_start else _SCROLLS_FROM_ITS_END}"'
    # The line break is the one that HTML drops after <pre>, so the text keeps its own.
    return f'<div class="{classes}"{style}><div><pre>\n{html}</pre></div></div>'


def _without_file_names(diff: str) -> str:
    return diff.split("\n", 2)[-1] if diff.startswith("--- ") else diff
