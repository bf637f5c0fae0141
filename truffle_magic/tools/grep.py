"""The `grep` tool."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import webencodings

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Result
from truffle_magic.core.text import cut_note, with_notes
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import READS
from truffle_magic.files.decoding import (
    UNDECODED,
    BinaryFile,
    decode_chunks,
    legible,
    read_chunks,
    short_text,
)
from truffle_magic.files.paths import explained, locate, meant, quoted, regular_file
from truffle_magic.files.search import OVERLAP, Line, Pattern, search
from truffle_magic.files.walk import Tally, Walk

_MAX_SLOW_LINES = 20


@with_traits(READS)
def grep(
    pattern: str,
    path: str = ".",
    glob: str | None = None,
    ignore_case: bool = False,
    literal: bool = False,
    context: int = 0,
    *,
    signal: AbortSignal,
    call: Call,
) -> Result:
    """Search files for lines that match a regular expression. glob picks files, such as *.py."""
    signal.raise_if_aborted()
    if context < 0:
        raise TruffleError("context is a number of lines around each match. Give 0 or more.")
    path = meant(path)
    compiled = Pattern(pattern, literal=literal, ignore_case=ignore_case, signal=signal)
    context = min(context, (call.limits.max_result_lines - 1) // 2)
    report, walk = _Report(call.limits, context), Walk(signal, call.limits)
    call.report(lambda: Result("\n".join(report.lines)))

    def may_match(location: str) -> bool:
        text = short_text(location)
        return text is None or compiled.may_match(text)

    def search_file(location: str, shown: str) -> None:
        chunks = read_chunks(location, signal)
        try:
            texts = decode_chunks(chunks, webencodings.UTF8)
            if not pattern.isascii():
                texts = report.noting_undecoded(texts, shown)
            for line in search(texts, compiled, context, call.limits.max_grep_line_chars):
                report.add(shown, line)
                if report.ending:
                    break
        finally:
            chunks.close()

    with explained("search", path):
        if os.path.isdir(location := locate(path)):
            with closing(walk.matches(path, glob or "*")) as matches:
                for shown, entry in matches:
                    try:
                        if entry.is_file() and may_match(entry.path):
                            search_file(entry.path, shown)
                    except BinaryFile:
                        report.binary.add(shown)
                    except OSError:
                        walk.unreadable.add(shown)
                    if report.ending:
                        break
        else:
            size = regular_file(location, path).st_size
            try:
                search_file(location, path)
            except BinaryFile as binary:
                return Result(binary.explain(path, size))
    notes = [*walk.notes(found=bool(report.matches)), *report.notes(compiled)]
    return Result(with_notes("\n".join(report.lines) or "No lines match.", *notes))


@dataclass
class _Report:
    """The lines found so far, and what the search could not be sure of."""

    limits: Limits
    context: int
    lines: list[str] = field(default_factory=list)
    size: int = 0
    matches: int = 0
    last: tuple[str, int] = ("", 0)
    ending: str = ""
    """Why the search ends early."""
    has_excerpts: bool = False
    lacks_context: bool = False
    binary: Tally = field(default_factory=Tally)
    undecoded: dict[str, None] = field(default_factory=dict)
    slow: Tally = field(default_factory=Tally)
    in_pieces: Tally = field(default_factory=Tally)

    def add(self, path: str, line: Line) -> None:
        is_adjacent = self.last == (path, line.number - 1)
        is_full = self.matches >= self.limits.max_grep_matches
        if line.kind == "too slow":
            self.slow.add(f"{path}:{line.number}")
            if self.slow.count >= _MAX_SLOW_LINES:
                self.ending = "The search was given up."
        elif line.kind == "miss in pieces":
            self.in_pieces.add(f"{path}:{line.number}")
        elif is_full and (line.kind == "match" or not is_adjacent):
            self._end()
        else:
            if self.context and self.lines and not is_adjacent:
                self.lines.append("--")
                self.size += len("--\n")
            self._show(path, line)

    def _show(self, path: str, line: Line) -> None:
        mark = ":" if line.kind == "match" else "-"
        text = f"{quoted(path)}{mark}{line.number}{mark} {legible(line.text)}"
        self.size += len(text.encode(errors="replace")) + 1
        limits = self.limits
        while self.size > limits.max_result_bytes and self.lines and not self.matches:
            # Context gives way to the first match.
            self.size -= len(self.lines.pop(0).encode(errors="replace")) + 1
            self.lacks_context = True
        if self.size > limits.max_result_bytes or len(self.lines) >= limits.max_result_lines:
            self._end()
            return
        self.lines.append(text)
        self.last = (path, line.number)
        self.matches += line.kind == "match"
        self.has_excerpts |= len(line.text) > limits.max_grep_line_chars
        if UNDECODED in line.text:
            self.undecoded[path] = None

    def _end(self) -> None:
        less = ", or less context" if self.context else ""
        self.ending = (
            f"The first {self.matches:,} matches are shown. "
            f"Give a narrower pattern, path or glob{less}."
        )

    def noting_undecoded(self, texts: Iterable[str], path: str) -> Iterator[str]:
        for text in texts:
            if UNDECODED in text:
                self.undecoded[path] = None
            yield text

    def notes(self, pattern: Pattern) -> Iterator[str]:
        undecoded = Tally()
        for path in self.undecoded:
            undecoded.add(path)
        yield undecoded.note("Not UTF-8, so only ASCII matches", "Use read with encoding.")
        if not self.matches:
            yield self.binary.note("Skipped as binary", "Search such files with bash.")
        if not pattern.is_literal:
            what = f"Searched in pieces, so a match of over {OVERLAP:,} characters may be missed"
            yield self.in_pieces.note(what, "Use bash for such a match.")
        yield self.slow.note("The pattern timed out on", "Simplify it, or pass literal=true.")
        if self.has_excerpts:
            width = self.limits.max_grep_line_chars
            yield cut_note(f"Lines are cut to {width:,} characters. Use read for more of one.")
        if self.lacks_context:
            yield cut_note("Not all of the context fits. Use read for it.")
        if self.ending:
            yield cut_note(self.ending)
