"""The shape and the first rows of a CSV file that is too large to be worth sending."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice

import webencodings

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import KB, MB
from truffle_magic.core.text import plural
from truffle_magic.files.decoding import decode_chunks, read_chunks

_SUFFIXES = (".csv", ".tsv")
_LARGE = 16 * KB
_MAX_COUNTED = 4 * MB
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SAMPLE_ROWS = 50
_LEAST_LINES, _MAX_LINES, _START_CHARS = 3, 11, 4 * KB


@dataclass(frozen=True)
class Outline:
    start: str
    shape: str


def is_large_table(path: str, size: int) -> bool:
    return size > _LARGE and path.lower().endswith(_SUFFIXES)


def outline(
    location: str, size: int, encoding: webencodings.Encoding, signal: AbortSignal
) -> Outline:
    """The rows of a huge file are estimated from its start."""
    counted = 0

    def first(chunks: Iterable[bytes]) -> Iterator[bytes]:
        nonlocal counted
        for chunk in chunks:
            counted += len(chunk)
            yield chunk
            if counted >= _MAX_COUNTED:
                return

    with closing(read_chunks(location, signal)) as chunks:
        text = "".join(decode_chunks(first(chunks), encoding))
    try:
        shape = _shape(text, size / counted if 0 < counted < size else 1, signal)
    except csv.Error as error:
        shape = f"Its rows could not be counted: {error}."
    return Outline(_start(text), shape)


def _start(text: str) -> str:
    lines = list(islice(io.StringIO(text), _MAX_LINES))
    while len(lines) > _LEAST_LINES and sum(map(len, lines)) > _START_CHARS:
        lines.pop()
    return "".join(lines)


def _shape(text: str, scale: float, signal: AbortSignal) -> str:
    separator = max(_SEPARATORS, key=lambda each: _fit(text[: 256 * KB], each))
    widths = Counter[int]()
    for width in _widths(text, separator):
        signal.raise_if_aborted()
        widths[width] += 1
    if not widths:
        return "It has no rows."
    [(columns, rows)] = widths.most_common(1)
    between = f", separated by {_SEPARATORS[separator]}" if columns > 1 else ""
    of_columns = f"of {plural(columns, 'column')}{between}"
    if scale > 1:
        return f"It has about {int(float(f'{widths.total() * scale:.2g}')):,} rows {of_columns}."
    shape = f"It has {plural(rows, 'row')} {of_columns}, counting any header."
    if others := widths.total() - rows:
        shape += f" It also has {plural(others, 'row')} of another width."
    return shape


def _fit(sample: str, separator: str) -> tuple[int, int]:
    """How many rows it splits alike, and into how many. `csv.Sniffer` fails on a title row."""
    with suppress(csv.Error):
        widths = Counter(n for n in islice(_widths(sample, separator), _SAMPLE_ROWS) if n > 1)
        return max(((rows, columns) for columns, rows in widths.items()), default=(0, 0))
    return 0, 0


def _widths(text: str, separator: str) -> Iterator[int]:
    """Of the rows that hold something."""
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return (len(row) for row in rows if any(map(str.strip, row)))
