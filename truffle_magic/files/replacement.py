"""Replace passages of a text, whatever its line ends, and leave the rest as it is."""

import json
import re
from collections.abc import Sequence
from itertools import chain, repeat
from unicodedata import normalize

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import excerpt
from truffle_magic.files.decoding import with_lf

_LINE_END = re.compile(r"\r\n?|\n")
_BLANKS = re.compile(r"[^\S\n]+|[\u200b\ufeff]")
_MAX_NEAR_MISS_CHARS = 1_000_000


class NoMatch(TruffleError):
    pass


def replace_each(text: str, pairs: Sequence[tuple[str, str]]) -> str:
    """Apply each (old, new) pair to `text` as it is now. Each old must match once."""
    plain = with_lf(text)
    spans = []
    for number, (old, new) in enumerate(pairs, 1):
        label = f"old_text of edit {number}" if len(pairs) > 1 else "old_text"
        start = _only_match(plain, with_lf(old), label)
        start, end = _true_index(text, start), _true_index(text, start + len(with_lf(old)))
        # Whoever spells out a carriage return has chosen the line ends.
        new = new if "\r" in old + new else _with_local_line_ends(new, text, start, end)
        spans.append((start, end, label, new))
    parts, position, previous = [], 0, ""
    for start, end, label, new in sorted(spans):
        if start < position:
            raise TruffleError(
                f"{previous} overlaps {label}, so nothing changed. Join them in one edit."
            )
        parts += [text[position:start], new]
        position, previous = end, label
    return "".join([*parts, text[position:]])


def _only_match(text: str, old: str, label: str) -> int:
    if not old:
        raise TruffleError(f"{label} is empty. Give the text to replace, or use write.")
    if (first := text.find(old)) < 0:
        raise NoMatch(f"{label} is not in the file, so nothing changed.{_near_miss(text, old)}")
    if (second := text.find(old, first + 1)) >= 0:
        one, other = (text.count("\n", 0, index) + 1 for index in (first, second))
        raise TruffleError(
            f"{label} matches more than once (at lines {one} and {other}), so nothing changed. "
            "Include more of the text around it."
        )
    return first


def _near_miss(text: str, old: str) -> str:
    """Names a difference that cannot be seen, which reading the file again would not reveal."""
    if len(text) > _MAX_NEAR_MISS_CHARS:
        return ""
    bare_text, bare_old = (_BLANKS.sub("", normalize("NFKC", each)) for each in (text, old))
    if not bare_old.strip() or (index := bare_text.find(bare_old)) < 0:
        return ""
    first = bare_text.count("\n", 0, index)
    lines = text.split("\n")[first : first + old.count("\n") + 1]
    passage = excerpt(json.dumps("\n".join(lines)), 300)
    return f" Line {first + 1} on differs only in spaces or look-alike characters: {passage}."


def _true_index(text: str, index: int) -> int:
    """Where in `text` the character is that `with_lf` puts at `index`."""
    counted = 0
    while pairs := text.count("\r\n", counted, index + 1):
        counted, index = index, index + pairs
    return index


def _with_local_line_ends(new: str, text: str, start: int, end: int) -> str:
    """`new`, with the line ends of the passage that it replaces, or else of the nearest line."""
    ends = _LINE_END.findall(text, start, end)
    if not ends:
        previous = max(text.rfind("\n", 0, start), text.rfind("\r", 0, start))
        nearest = _LINE_END.search(text, end) or _LINE_END.search(text, max(previous - 1, 0))
        ends = [nearest[0] if nearest else "\n"]
    each = chain(ends, repeat(ends[-1]))
    return re.sub("\n", lambda _: next(each), new)
