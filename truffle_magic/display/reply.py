"""Arranges a finished turn as a reply: what came of it first, and how it got there folded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from truffle_magic.core.result import Display, MimeBundle, Result
from truffle_magic.core.text import listed, plural
from truffle_magic.display import bundles, markup
from truffle_magic.display.blocks import Size, render, setback
from truffle_magic.display.rendered import Rendered, joined
from truffle_magic.display.transcript import (
    Alarm,
    Block,
    CallBlock,
    Caption,
    Note,
    Output,
    Prose,
    Said,
    Transcript,
)

_SHOWN_ABOVE = "(shown above)"


def has_steps(blocks: Sequence[Block]) -> bool:
    return any(isinstance(block, CallBlock) for block in blocks[: _start_of_ending(blocks)])


def as_reply(blocks: Sequence[Block], size: Size, text: str) -> Rendered:
    """Plain text cannot fold, so `text` is the whole turn in order, and the first output has it."""
    in_sight, folded = _arranged(blocks)
    setbacks = dict.fromkeys(setback(call) for call in _calls(folded) if call.outcome != "success")
    whole = joined([*(render(block, size) for block in in_sight), *setbacks, _fold(folded, size)])
    texts = iter([text])
    parts = [
        Rendered(p.html, next(texts, "")) if isinstance(p, Rendered) else p for p in whole.parts
    ]
    return Rendered(after=tuple(parts))


def _start_of_ending(blocks: Sequence[Block]) -> int:
    """Of the answer. A turn with none ends with its last calls, and the words that led to them."""
    calls = [n for n, block in enumerate(blocks) if isinstance(block, CallBlock)]
    start = calls[-1] + 1 if calls else 0
    if not calls or any(map(_is_text, blocks[start:])):
        return start
    start -= 1
    while start and _was_cut_short(blocks[start - 1]):
        start -= 1
    return start - 1 if start and _is_text(blocks[start - 1]) else start


def _arranged(blocks: Sequence[Block]) -> tuple[list[Block], list[Block]]:
    """What is in sight, and what is folded."""
    start = _start_of_ending(blocks)
    steps, ending = blocks[:start], blocks[start:]
    last_call = [block for block in steps if isinstance(block, CallBlock)][-1]
    said: list[Block] = []
    notes: list[Block] = []
    folded: list[Block] = []
    displays: list[str | MimeBundle] = []
    for n, block in enumerate(steps):
        if isinstance(block, Note):
            notes.append(block)
        elif _is_text(block) and isinstance(blocks[n + 1], Said):  # It was an answer at the time.
            said.append(block)
        else:
            folded.append(_without_displays(block, displays, with_value=block is last_call))
            if isinstance(block, Said):
                said.append(block)
    closing: list[Block] = []
    for block in ending:
        if isinstance(block, Prose) and block.thinking:
            folded.append(block)
        elif isinstance(block, Prose | Said | CallBlock):
            said.append(block)
        else:
            closing.append(block)
    shown = [Output(Result(shown=(each,)), outcome="success") for each in displays]
    in_sight = [*said, *shown, *closing, *notes]
    in_sight.sort(key=lambda block: (not isinstance(block, Alarm), isinstance(block, Caption)))
    return in_sight, folded


def _without_displays(
    block: Block, taken: list[str | MimeBundle], *, with_value: bool = False
) -> Block:
    """Moves to `taken` what the code drew for the user, as against what it only looked at."""
    if not isinstance(block, CallBlock):
        return block
    sub_agent = None
    if block.sub_agent:
        sub_agent = Transcript()
        sub_agent.blocks = [_without_displays(each, taken) for each in block.sub_agent.blocks]
    left: list[str | MimeBundle] = []
    items = block.result.shown or ()
    are_several = sum(_is_for_the_user(item, with_value) for item in items) > 1
    for item in items:
        if not _is_for_the_user(item, with_value):
            left.append(item)
            continue
        before = left[-1] if left else None
        if before != _SHOWN_ABOVE:
            left.append(_SHOWN_ABOVE)
            if are_several and isinstance(before, str):  # Only that line may tell them apart.
                taken.append(before.rstrip().rpartition("\n")[2])
        taken.append(item)
    result = replace(block.result, shown=tuple(left)) if left else block.result
    return replace(block, final=result, sub_agent=sub_agent)


def _is_for_the_user(bundle: str | MimeBundle, with_value: bool) -> bool:
    if isinstance(bundle, str):
        return False
    if bundles.is_figure(bundle):
        return True
    is_value = isinstance(bundle, Display) and bundle.kind == "value"
    return bundles.is_rich(bundle) and (with_value or not is_value)


def _fold(blocks: list[Block], size: Size) -> Rendered:
    """An element cannot span outputs, so a table that needs one of its own comes after it."""
    parts = joined(render(block, size) for block in blocks).parts
    body = "".join(part.html for part in parts if isinstance(part, Rendered))
    names = Counter(block.name for block in blocks if isinstance(block, CallBlock))
    summary = markup.escape(f"{plural(names.total(), 'call')}: {listed(list(names))}")
    html = f'<details class="truffle-fold"><summary>{summary}</summary>{body}</details>'
    return Rendered(html, after=tuple(part for part in parts if not isinstance(part, Rendered)))


def _calls(blocks: Sequence[Block]) -> Iterator[CallBlock]:
    for block in blocks:
        if isinstance(block, CallBlock):
            yield block
            yield from _calls(block.sub_agent.blocks if block.sub_agent else ())


def _was_cut_short(block: Block) -> bool:
    return isinstance(block, CallBlock) and block.outcome == "interrupted"


def _is_text(block: Block) -> bool:
    return isinstance(block, Prose) and not block.thinking and bool(block.text.strip())
