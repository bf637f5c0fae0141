"""A file's bytes as text, a chunk at a time."""

import codecs
import io
import os
from collections.abc import Generator, Iterable, Iterator

import webencodings

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB
from truffle_magic.files.pacing import give_way
from truffle_magic.files.paths import quoted

CHUNK_BYTES = 32 * KB
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

# No valid file decodes to a lone surrogate, whereas many hold a real U+FFFD.
UNDECODED = "\udcff"
MARK_UNDECODED = "truffle_magic.mark"
codecs.register_error(MARK_UNDECODED, lambda error: (UNDECODED, error.end))


class BinaryFile(Exception):
    def explain(self, path: str, size: int) -> str:
        return (
            f"{quoted(path)} is a binary file of {size:,} bytes. Open it with python or bash "
            '(or, if it is UTF-16 text, read it with encoding="utf-16le").'
        )


def find_encoding(label: str | None) -> webencodings.Encoding:
    """The encoding with this name, on the web or in Python."""
    if not label:
        return webencodings.UTF8
    try:
        if encoding := webencodings.lookup(label):
            return encoding
        b"text".decode(label, MARK_UNDECODED)  # Refuses codecs such as base64.
        return webencodings.Encoding(label, codecs.lookup(label))
    except (LookupError, ValueError):
        raise TruffleError(
            f"Unknown encoding {label!r}. Use a name such as utf-8, windows-1252 or shift_jis."
        ) from None


def read_chunks(location: str, signal: AbortSignal) -> Generator[bytes]:
    descriptor = os.open(location, _OPEN_FLAGS)
    try:
        while chunk := os.read(descriptor, CHUNK_BYTES):
            give_way()
            signal.raise_if_aborted()
            yield chunk
    finally:
        os.close(descriptor)


def short_text(location: str) -> str | None:
    """All of a text file that fits in a chunk and decodes cleanly, at half the cost of a stream."""
    descriptor = os.open(location, _OPEN_FLAGS)
    try:
        data = os.read(descriptor, CHUNK_BYTES)
        if os.read(descriptor, 1):
            return None
    finally:
        os.close(descriptor)
    text, _ = webencodings.decode(data, webencodings.UTF8, MARK_UNDECODED)
    return None if is_binary(text) or UNDECODED in text else with_lf(text)


def decode_chunks(chunks: Iterable[bytes], fallback: webencodings.Encoding) -> Iterator[str]:
    """Text in which every line ends with LF. Raises `BinaryFile` for what is not text."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    texts, _ = webencodings.iter_decode(chunks, fallback, MARK_UNDECODED)
    for index, text in enumerate(texts):
        if index == 0 and is_binary(text):
            raise BinaryFile
        yield newlines.decode(text)
    if last := newlines.decode("", final=True):
        yield last


def is_binary(text: str) -> bool:
    return "\0" in text[:8000]


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def legible(text: str) -> str:
    return text.replace(UNDECODED, "\N{REPLACEMENT CHARACTER}")


def encoding_note(label: str | None) -> str:
    return (
        f"The file is not {label or 'UTF-8'}: some of its bytes do not decode. "
        'Pass its encoding, such as encoding="windows-1252".'
    )
