"""Search a stream of text line by line, in constant memory, and never holding up a stop."""

import math
import time
import unicodedata
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import regex

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB
from truffle_magic.core.text import excerpt
from truffle_magic.files.pacing import give_way

LONG_LINE = 32 * KB
OVERLAP = 4 * KB
_LOOK_BEHIND = 256
_SECONDS_IN_PLACE = 0.01
_SECONDS_PER_SEARCH = 0.04
_SYNTAX = regex.compile(r"[\\.^$*+?{}\[\]()]")
# Compiling unrolls counted repeats, without a pause: a{99999999} would take gigabytes.
_COUNTED_REPEAT = regex.compile(r"(\)?)\{(\d{1,18})[,}]")
# Assertions and possessive repeats, which may tell a line alone from one among its neighbours.
_SEES_NEIGHBOURS = regex.compile(r"\\[AZzGK]|\(\?(?![:=]|P<|i\))|\(\*|[*+?}]\+")


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    kind: Literal["match", "miss", "miss in pieces", "too slow"]


class Pattern:
    """It can neither hold up a stop nor freeze the kernel."""

    def __init__(self, source: str, *, literal: bool, ignore_case: bool, signal: AbortSignal):
        if "\n" in source:
            raise TruffleError("grep matches within one line. Give a pattern with no line break.")
        if not literal and _repeats(source) > 10_000:
            raise TruffleError("The pattern counts over 10,000 repeats. Use + or * instead.")
        self.is_literal = literal or not _SYNTAX.search(source)
        self._signal = signal
        self._has_accents = not source.isascii()
        source = _composed(source)
        words = [source] if literal else source.split("|")
        # For a few plain words, str is several times as fast as an expression.
        self._words = words if self.is_literal and not ignore_case and len(words) < 10 else []
        self._by_line = not self.is_literal and bool(_SEES_NEIGHBOURS.search(source))
        flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
        try:
            self._compiled = regex.compile(regex.escape(source) if literal else source, flags)
        except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
            raise TruffleError(
                f"The pattern is not a valid regular expression: {error}. "
                "Correct it, or pass literal=true."
            ) from None

    def may_match(self, lines: str) -> bool:
        """False only if none of `lines` matches. One search of them all is far the faster."""
        if self._words:
            forms = {lines, _composed(lines)} if self._has_accents else (lines,)
            return any(word in form for form in forms for word in self._words)
        try:
            return self._by_line or self.find(lines) >= 0
        except TimeoutError:
            self._by_line = True
            return True

    def find(self, line: str, start: int = 0) -> int:
        """The index of the first match, or -1. Raises `TimeoutError` rather than take long."""
        index = self._find(line, start)
        if index >= 0 or not self._has_accents or unicodedata.is_normalized("NFC", line):
            return index
        index = self._find(_composed(line), len(_composed(line[:start])))
        if index < 0:
            return index
        return bisect_left(range(len(line)), index, start, key=lambda n: len(_composed(line[:n])))

    def _find(self, line: str, start: int) -> int:
        if self._words:
            found = (index for word in self._words if (index := line.find(word, start)) >= 0)
            return min(found, default=-1)
        give_way()
        self._signal.raise_if_aborted()
        with suppress(TimeoutError):
            return self._search(line, start, _SECONDS_IN_PLACE)
        # No search can be interrupted, so a long one gets a thread that a stop need not wait for.
        pool = futures.ThreadPoolExecutor(1)
        search = pool.submit(self._search_patiently, line, start)
        pool.shutdown(wait=False)
        while not futures.wait([search], timeout=0.002).done:
            self._signal.raise_if_aborted()
        return search.result()

    def _search(self, line: str, start: int, timeout: float) -> int:
        match = self._compiled.search(line, start, concurrent=True, timeout=timeout)
        return match.start() if match else -1

    def _search_patiently(self, line: str, start: int) -> int:
        timeout = _SECONDS_PER_SEARCH
        while True:
            began = time.thread_time()
            try:
                return self._search(line, start, timeout)
            except TimeoutError:
                if time.thread_time() - began > _SECONDS_PER_SEARCH / 2:
                    raise
                timeout *= 2  # The timeout counts the whole process, and other threads used it up.


def _composed(text: str) -> str:
    """An accented letter may be stored as one character, or as a letter and a mark."""
    return unicodedata.normalize("NFC", text)


def _repeats(source: str) -> int:
    counts = [(group, int(count) or 1) for group, count in _COUNTED_REPEAT.findall(source)]
    of_groups = math.prod(count for group, count in counts if group)
    return of_groups * max((count for group, count in counts if not group), default=1)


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
