"""What ``%truffle diff`` shows of files: text as a diff, a table by shape, the rest by size."""

import csv
import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import webencodings

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import KB, MB, Limits
from truffle_magic.core.text import listed, one_line, plural
from truffle_magic.files.decoding import is_binary
from truffle_magic.files.diff import unified_diff
from truffle_magic.undo.snapshots.restore import Contents
from truffle_magic.undo.snapshots.store import Change, Record, Version
from truffle_magic.undo.snapshots.summary import name_of, verb_of, without_journals

_MAX_FILES = 50
_MAX_TEXT_BYTES = 5 * MB
_MAX_COUNTED_BYTES = 200 * MB
_DIFF_LIMITS = Limits(max_result_lines=200, max_result_bytes=16 * KB)
_TABLE_LIMITS = Limits(max_result_lines=20, max_result_bytes=2 * KB)
_SEPARATED = (".csv", ".tsv")


class Table(NamedTuple):
    rows: int | None
    columns: list[str]

    def __str__(self) -> str:
        rows = "uncounted rows" if self.rows is None else plural(self.rows, "row")
        return f"{rows} × {plural(len(self.columns), 'column')}"


def review(
    record: Record, changes: list[Change], folder: str, signal: AbortSignal
) -> Iterator[str]:
    contents = Contents(record)
    parents = {os.path.dirname(change.path) for change in changes}
    changes = sorted(change for change in without_journals(changes) if change.path not in parents)
    removed = {each.before: each for each in changes if each.before and not each.after}
    moves = {
        each: removed[each.after]
        for each in changes
        if each.after in removed and each.after.size and not each.before
    }
    sources = set(moves.values())
    changes = [change for change in changes if change not in sources]
    for change in changes[:_MAX_FILES]:
        name = name_of(change, folder)
        if change in moves:
            yield f"moved {name_of(moves[change], folder)} to {name}"
            continue
        doubt = "" if change.sure else " (perhaps not by the agent)"
        facts, details = _compare(change, name, contents, signal)
        yield f"{verb_of(change)} {name}{doubt}" + (f": {facts}" if facts else "")
        yield from details
    if len(changes) > _MAX_FILES:
        more = len(changes) - _MAX_FILES
        yield f"{more:,} more are not shown. To see a file or a folder, run %truffle diff NAME"


def _compare(
    change: Change, name: str, contents: Contents, signal: AbortSignal
) -> tuple[str, list[str]]:
    versions = [version for version in (change.before, change.after) if version]
    if verb_of(change) == "set the mode of":
        return " → ".join(stat.filemode(version.mode) for version in versions), []
    sizes = " → ".join(filter(None, map(_described, versions)))
    paths = [contents.find(v) if v.kind == stat.S_IFREG else None for v in versions]
    found = [path for path in paths if path]
    if len(found) < len(paths):
        return sizes, []
    tables = [table for path in found if (table := shape_of(path, name.lower(), signal))]
    if len(tables) == len(found):
        details = _column_lines(tables)
        if len(tables) == 2 and tables[0] == tables[1]:  # Then its shape tells nothing.
            details += _diff(change, name, found, _TABLE_LIMITS) or []
        return f"{' → '.join(map(str, tables))} ({sizes})", details
    if (diff := _diff(change, name, found, _DIFF_LIMITS)) is None:
        return sizes, []
    return ("" if diff or len(found) == 1 else f"the same text ({sizes})"), diff


def _diff(change: Change, name: str, paths: list[str], limits: Limits) -> list[str] | None:
    """None unless both versions are text."""
    texts = [text for path in paths if (text := _text(path)) is not None]
    if len(texts) < len(paths):
        return None
    before = texts[0] if change.before else None
    after = texts[-1] if change.after else ""
    return unified_diff(name, before, after, limits).splitlines()[2:]


def _described(version: Version) -> str:
    if version.kind == stat.S_IFLNK:
        return f"a link to {one_line(version.content, 200)}"
    return plural(version.size, "byte") if version.kind == stat.S_IFREG else ""


def _column_lines(tables: list[Table]) -> list[str]:
    old, new = tables[0].columns, tables[-1].columns
    groups = {
        "columns": [name for name in new if name in old],
        "columns added": [name for name in new if name not in old],
        "columns removed": [name for name in old if name not in new],
    }
    return [f"  {label}: {listed(names)}" for label, names in groups.items() if names]


def _text(path: str) -> str | None:
    with suppress(OSError), open(path, "rb") as file:
        if len(data := file.read(_MAX_TEXT_BYTES + 1)) <= _MAX_TEXT_BYTES:
            text: str = webencodings.decode(data, webencodings.UTF8)[0]
            return None if is_binary(text) else text
    return None


def shape_of(path: str, name: str, signal: AbortSignal) -> Table | None:
    with suppress(Exception):  # It is not the table that its name promises, or pyarrow is missing.
        if name.endswith(_SEPARATED):
            return _separated(path, signal)
        if name.endswith(".parquet"):
            from pyarrow import parquet

            with parquet.ParquetFile(path) as file:
                return Table(file.metadata.num_rows, file.schema_arrow.names)
    return None


def _separated(path: str, signal: AbortSignal) -> Table:
    with open(path, "rb") as file:
        start, encoding = webencodings.decode(file.read(64 * KB), webencodings.UTF8)
        file.seek(0)
        lines = start.splitlines()[:50]
        # The separator that gives most lines the same number of fields.
        width, delimiter = max((_usual_width(lines, each), each) for each in "|;\t,")
        codec = "utf-16" if encoding.name.startswith("utf-16") else "utf-8-sig"
        text = io.TextIOWrapper(file, codec, "replace", newline="")
        rows = (row for row in csv.reader(text, delimiter=delimiter) if "".join(row).strip())
        header = next((row for row in rows if _is_header(row, width)), [])
        columns = [name.strip() or "(unnamed)" for name in header]
        if os.path.getsize(path) > _MAX_COUNTED_BYTES:
            return Table(None, columns)
        count = 0
        for _ in rows:
            signal.raise_if_aborted()
            count += 1
        return Table(count, columns)


def _is_header(row: list[str], width: int) -> bool:
    """Not a title, which a spreadsheet pads with empty fields."""
    return len(row) >= width and (width < 3 or any(field.strip() for field in row[1:]))


def _usual_width(lines: list[str], delimiter: str) -> int:
    widths = sorted(len(row) for row in csv.reader(lines, delimiter=delimiter) if row)
    return widths[len(widths) // 2] if widths else 0
