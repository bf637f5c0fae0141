"""Search a stream of text line by line, in constant memory however long a line is."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from truffle_magic.core.limits import KB
from truffle_magic.core.text import excerpt
from truffle_magic.files.pattern import Pattern

LONG_LINE = 32 * KB
OVERLAP = 4 * KB
_LOOK_BEHIND = 256


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    kind: Literal["match", "miss", "miss in pieces", "too slow"]


def search(texts: Iterable[str], pattern: Pattern, context: int, width: int) -> Iterator[Line]:
    """Each line that matches, or is near one that does, cut to `width`.

    A line whose search is in doubt is also given, with no text.
    """
    before: deque[Line] = deque(maxlen=context)
    owed = 0
    for line in _lines(iter(texts), pattern, context, width):
        if line.kind == "match":
            yield from before
            before.clear()
            owed = context
            yield line
            continue
        if line.kind != "miss":
            yield Line(line.number, "", line.kind)
            line = Line(line.number, line.text, "miss")
        if owed:
            owed -= 1
            yield line
        else:
            before.append(line)


def _lines(texts: Iterator[str], pattern: Pattern, context: int, width: int) -> Iterator[Line]:
    """Every line, but for most of those that are far from a match."""
    number, rest, passed = 1, "", ""
    for text in texts:
        # Counted late, since most files end after one chunk with no need of a count.
        number += passed.count("\n")
        text = rest + text
        if len(rest) > LONG_LINE:
            line, text = _long_line(number, text, texts, pattern, width)
            yield line
            number += 1
        end = text.rfind("\n") + 1
        passed, rest = text[:end], text[end:]
        if passed and pattern.may_match(passed):
            yield from _each_line(number, passed, pattern, context, width)
        elif context and passed:
            yield from _edges(number, passed[:-1].split("\n"), context, width)
    if rest:
        yield from _each_line(number + passed.count("\n"), rest + "\n", pattern, context, width)


def _each_line(
    first: int, block: str, pattern: Pattern, context: int, width: int
) -> Iterator[Line]:
    for number, text in enumerate(block[:-1].split("\n"), first):
        try:
            index = pattern.find(text)
        except TimeoutError:
            yield Line(number, excerpt(text, width), "too slow")
            continue
        if index >= 0:
            yield Line(number, excerpt(text, width, index), "match")
        elif context:
            yield Line(number, excerpt(text, width), "miss")


def _edges(first: int, lines: list[str], context: int, width: int) -> Iterator[Line]:
    """The lines of a block with no match that may be context for one in the blocks beside it."""
    opening = range(min(context, len(lines)))
    for index in (*opening, *range(max(len(lines) - context, context), len(lines))):
        yield Line(first + index, excerpt(lines[index], width), "miss")


def _long_line(
    number: int, text: str, texts: Iterator[str], pattern: Pattern, width: int
) -> tuple[Line, str]:
    """Search the line that `text` starts in overlapping pieces. Also returns what follows it."""
    missed = Line(number, excerpt(text.partition("\n")[0], width), "miss in pieces")
    line, start = missed, 0
    while True:
        piece, ended, after = text.partition("\n")
        following = None if ended else next(texts, None)
        is_last = following is None
        # A match that starts in the overlap is left to the next piece, which sees how it ends.
        stop = len(piece) + 1 if is_last else max(len(piece) - OVERLAP, start)
        try:
            # The NUL keeps $ from matching where only the piece ends.
            index = (
                pattern.find(piece if is_last else piece + "\0", start) if line is missed else -1
            )
        except TimeoutError:
            line, index = Line(number, missed.text, "too slow"), -1
        if 0 <= index < stop:
            line = Line(number, excerpt(piece, width, index), "match")
        if following is None:
            return line, after
        start = min(stop, max(_LOOK_BEHIND, width))
        text = piece[stop - start :] + following
