"""A search pattern that can neither hold up a stop nor freeze the kernel."""

import math
import time
from concurrent import futures
from contextlib import suppress

import regex

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.files.pacing import give_way

_SECONDS_IN_PLACE = 0.01
_SECONDS_PER_SEARCH = 0.04
_SYNTAX = regex.compile(r"[\\.^$*+?{}\[\]()]")
# Compiling unrolls counted repeats, without a pause: a{99999999} would take gigabytes.
_COUNTED_REPEAT = regex.compile(r"(\)?)\{(\d{1,18})[,}]")
# Assertions and possessive repeats, which may tell a line alone from one among its neighbours.
_SEES_NEIGHBOURS = regex.compile(r"\\[AZzGK]|\(\?(?![:=]|P<|i\))|\(\*|[*+?}]\+")


class Pattern:
    def __init__(self, source: str, *, literal: bool, ignore_case: bool, signal: AbortSignal):
        if "\n" in source:
            raise TruffleError("grep matches within one line. Give a pattern with no line break.")
        if not literal and _repeats(source) > 10_000:
            raise TruffleError("The pattern counts over 10,000 repeats. Use + or * instead.")
        self.is_literal = literal or not _SYNTAX.search(source)
        self._signal = signal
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
            return any(map(lines.__contains__, self._words))
        try:
            return self._by_line or self.find(lines) >= 0
        except TimeoutError:
            self._by_line = True
            return True

    def find(self, line: str, start: int = 0) -> int:
        """The index of the first match, or -1. Raises `TimeoutError` rather than take long."""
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


def _repeats(source: str) -> int:
    counts = [(group, int(count) or 1) for group, count in _COUNTED_REPEAT.findall(source)]
    of_groups = math.prod(count for group, count in counts if group)
    return of_groups * max((count for group, count in counts if not group), default=1)
