"""The `read` tool."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import real_path
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Result
from truffle_magic.core.text import cut_note, head, with_notes
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import READS
from truffle_magic.files import images, tables
from truffle_magic.files.decoding import (
    UNDECODED,
    BinaryFile,
    decode_chunks,
    encoding_note,
    find_encoding,
    legible,
    read_chunks,
)
from truffle_magic.files.paths import explained, locate, meant, quoted, regular_file
from truffle_magic.notebook import file as notebook


@with_traits(READS)
def read(
    path: str,
    offset: int = 1,
    limit: int | None = None,
    encoding: str | None = None,
    *,
    signal: AbortSignal,
    call: Call,
) -> Result:
    """Read a text file, an image or a notebook. offset is the first line, limit how many lines."""
    signal.raise_if_aborted()
    if offset < 0 or (limit is not None and limit < 1):
        raise TruffleError("offset and limit count lines from 1. Give a positive number, or none.")
    path, fallback = meant(path), find_encoding(encoding)
    lines = call.limits.max_result_lines
    limits = replace(call.limits, max_result_lines=min(limit or lines, lines))

    with explained("read", path):
        location = locate(path)
        size = regular_file(location, path).st_size
        call.seen.note(real_path(location))
        if image := _image(location, quoted(path), size, limits):
            return image
        try:
            with closing(read_chunks(location, signal)) as chunks:
                texts: Iterable[str] = decode_chunks(chunks, fallback)
                note = ""
                if path.lower().endswith(".ipynb"):
                    texts, note = _notebook(texts, quoted(path), size)
                page = with_notes(_page(texts, offset or 1, limits, encoding), note)
            if offset <= 1 and limit is None and tables.is_large_table(path, size):
                table = tables.outline(location, size, fallback, signal)
                return Result(_table_start(table, limits, encoding), plain=page)
            return Result(page)
        except BinaryFile as binary:
            return Result(binary.explain(path, size))


def _notebook(texts: Iterable[str], name: str, size: int) -> tuple[list[str], str]:
    if size > notebook.MAX_BYTES:
        raise TruffleError(
            f"{name} is a notebook of {size:,} bytes, over the {notebook.MAX_BYTES:,} that read "
            "takes. Search it with grep, or save a copy without outputs and read that."
        )
    text = "".join(texts)
    if (cells := notebook.cells_as_text(text)) is None:
        return [text], "This is not a valid notebook, so it is shown raw."
    return cells, ""


def _image(location: str, name: str, size: int, limits: Limits) -> Result | None:
    with open(location, "rb") as file:
        start = file.read(16)
        if not images.image_format(start) and not location.lower().endswith(images.SUFFIXES):
            return None
        if size > limits.max_image_bytes:
            raise TruffleError(
                f"{name} is an image of {size:,} bytes, over max_image_bytes "
                f"({limits.max_image_bytes:,}). Read a smaller copy."
            )
        return images.image_result(start + file.read(size), name)


def _page(texts: Iterable[str], offset: int, limits: Limits, encoding: str | None) -> str:
    """As much as fits from line `offset` on, and how to get the rest."""
    text = _from_line(texts, offset, limits.max_result_bytes + 1)
    shown = head(text, limits)
    notes = [encoding_note(encoding)] if UNDECODED in shown else []
    if UNDECODED in shown:  # A replacement character takes more bytes than the mark did.
        shown = head(legible(shown), limits)
    if len(shown) < len(text):
        if shown.endswith("\n"):
            following = offset + shown.count("\n")
            way_out = f"Lines {offset}-{following - 1} are shown. Go on with offset={following}."
        else:
            way_out = (
                f"Line {offset} is longer than {limits.max_result_bytes:,} bytes. Search it with "
                f"grep, or slice it with bash. Any next line is at offset={offset + 1}."
            )
        notes.append(cut_note(way_out))
    return with_notes(shown, *notes) or "(The file is empty.)"


def _table_start(table: tables.Outline, limits: Limits, encoding: str | None) -> str:
    if table.start != head(table.start, limits) or not table.start.endswith("\n"):
        return with_notes(_page([table.start], 1, limits, encoding), table.shape)
    following = table.start.count("\n") + 1
    way_on = f"Load it with python, or read on with offset={following} and a limit."
    undecoded = encoding_note(encoding) if UNDECODED in table.start else ""
    return with_notes(legible(table.start), undecoded, cut_note(f"{table.shape} {way_on}"))


def _from_line(texts: Iterable[str], offset: int, enough: int) -> str:
    """At least `enough` characters from the start of line `offset`, if there are so many."""
    kept, passed, is_mid_line = "", 0, False
    for text in texts:
        if passed < offset - 1:
            is_mid_line = not text.endswith("\n") if text else is_mid_line
            skipped = min(text.count("\n"), offset - 1 - passed)
            passed += skipped
            if passed < offset - 1:
                continue
            text, is_mid_line = text.split("\n", skipped)[-1], False
        kept += text
        if len(kept) >= enough:
            break
    if offset > 1 and not kept:
        raise TruffleError(
            f"offset {offset} is past the end: the file has {passed + is_mid_line:,} lines. "
            "Give a smaller offset."
        )
    return kept
