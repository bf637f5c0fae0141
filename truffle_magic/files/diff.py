"""A unified diff in bounded time and size. difflib sees only a window of lines at a time."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.text import cut_note, excerpt, head, with_notes
from truffle_magic.files.decoding import legible, with_lf

_CONTEXT = 3
_WINDOW_LINES = 1000
_LINE_CHARS = 1000


@dataclass(frozen=True)
class _Change:
    start: int
    """Where the removed lines are in the old text."""
    end: int
    removed: list[str]
    added: list[str]


def unified_diff(name: str, before: str | None, after: str, limits: Limits) -> str:
    """The diff of the file `name`, which is new if `before` is None. Line ends are not compared."""
    old, new = with_lf(before or ""), with_lf(after)
    text = "".join(_hunks(old, _changes(old, new, limits.max_result_lines)))
    if not text:
        return ""
    text = legible(f"--- {'/dev/null' if before is None else name}\n+++ {name}\n{text}")
    if len(shown := head(text, limits)) < len(text):
        return with_notes(shown, cut_note("The change is longer. Use read to see the file."))
    return text


def _common(a: str, i: int, b: str, j: int, most: int, *, backwards: bool = False) -> int:
    """How many characters agree from `a[i]` and `b[j]` on, or up to them."""
    length, step = 0, 64 * KB
    while step:
        if (end := length + step) <= most and (
            a[i - end : i - length] == b[j - end : j - length]
            if backwards
            else a[i + length : i + end] == b[j + length : j + end]
        ):
            length = end
        else:
            step //= 2
    return length


def _lines(text: str, start: int, end: int, most: int) -> list[str]:
    lines: list[str] = []
    while start < end and len(lines) < most:
        stop = text.find("\n", start, end) + 1 or end
        lines.append(text[start:stop])
        start = stop
    return lines


def _changes(old: str, new: str, budget: int) -> Iterator[_Change]:
    """The changes in order, until they hold more than `budget` lines."""
    i = j = 0
    ending = _common(old, len(old), new, len(new), min(len(old), len(new)), backwards=True)
    while budget >= 0:
        same = _common(old, i, new, j, min(len(old) - i, len(new) - j))
        if i + same == len(old) and j + same == len(new):
            return
        same = max(old.rfind("\n", i, i + same) + 1 - i, 0)
        i, j = i + same, j + same
        shared = min(ending, len(old) - i, len(new) - j)
        starts_a_line = all(t[-shared - 1 : len(t) - shared] in ("", "\n") for t in (old, new))
        if not starts_a_line:
            shared = len(old) - (old.find("\n", len(old) - shared) + 1 or len(old))
        a = _lines(old, i, len(old) - shared, _WINDOW_LINES)
        b = _lines(new, j, len(new) - shared, _WINDOW_LINES)
        steps = difflib.SequenceMatcher(None, a, b).get_opcodes()
        if len(steps) > 1 and _WINDOW_LINES in (len(a), len(b)):
            steps.pop()  # The window's edge may have cut it, so the next window takes it up.
        for kind, a_from, a_to, b_from, b_to in steps:
            removed, added = a[a_from:a_to], b[b_from:b_to]
            start, i, j = i, i + sum(map(len, removed)), j + sum(map(len, added))
            if kind == "equal":
                continue
            # difflib takes no line that is very common for a match, as in a table of zeros.
            while removed and added and removed[-1] == added[-1]:
                del removed[-1], added[-1]
            budget -= len(removed) + len(added)
            yield _Change(start, start + sum(map(len, removed)), removed, added)


def _hunks(old: str, changes: Iterator[_Change]) -> Iterator[str]:
    groups: list[list[_Change]] = []
    for change in changes:
        if groups and old.count("\n", groups[-1][-1].end, change.start) <= 2 * _CONTEXT:
            groups[-1].append(change)
        else:
            groups.append([change])
    number = counted = growth = 0
    for group in groups:
        position = group[0].start
        for _ in range(_CONTEXT):
            position = old.rfind("\n", 0, max(position - 1, 0)) + 1
        number, counted = number + old.count("\n", counted, position), position
        rows: list[str] = []
        for change in group:
            rows += _rows(" ", _lines(old, position, change.start, 2 * _CONTEXT), [])
            rows += _rows("-", change.removed, change.added)
            rows += _rows("+", change.added, change.removed)
            position = change.end
        rows += _rows(" ", _lines(old, position, len(old), _CONTEXT), [])
        old_size, new_size = (sum(row[0] != sign for row in rows) for sign in "+-")
        yield f"@@ -{_span(number, old_size)} +{_span(number + growth, new_size)} @@\n"
        yield from rows
        growth += new_size - old_size


def _rows(sign: str, lines: list[str], counterparts: list[str]) -> Iterator[str]:
    for index, line in enumerate(lines):
        other = counterparts[index] if index < len(counterparts) else ""
        is_long = len(line) > _LINE_CHARS
        differs_at = _common(line, 0, other, 0, min(len(line), len(other))) if is_long else 0
        ending = "\n" if line.endswith("\n") else "\n\\ No newline at end of file\n"
        yield sign + excerpt(line.removesuffix("\n"), _LINE_CHARS, differs_at) + ending


def _span(lines_before: int, size: int) -> str:
    return str(lines_before + 1) if size == 1 else f"{lines_before + bool(size)},{size}"
