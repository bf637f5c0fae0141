"""The `edit` tool."""

import json
from collections.abc import Callable
from contextlib import suppress

import webencodings
from typing_extensions import TypedDict

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.text import clean
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import CHANGES_A_FILE
from truffle_magic.files.change import Original, change_file
from truffle_magic.files.decoding import (
    MARK_UNDECODED,
    UNDECODED,
    BinaryFile,
    encoding_note,
    find_encoding,
    is_binary,
)
from truffle_magic.files.diff import unified_diff
from truffle_magic.files.paths import meant_off_loop, quoted
from truffle_magic.files.replacement import NoMatch, replace_each


class Edit(TypedDict):
    old_text: str
    new_text: str


@with_traits(CHANGES_A_FILE)
async def edit(
    path: str, edits: list[Edit], encoding: str | None = None, *, signal: AbortSignal, call: Call
) -> Result:
    """Replace text in a file. Each old_text must match exactly once."""
    signal.raise_if_aborted()
    if not edits:
        raise TruffleError("edits is empty. Give at least one {old_text, new_text}.")
    path = await meant_off_loop(path, signal)
    name = quoted(path)

    def plan(original: Original | None) -> tuple[bytes, Result]:
        if original is None:
            raise TruffleError(f"{name} does not exist. Check the path, or create it with write.")
        if original.data is None:
            raise TruffleError(
                f"{name} has {original.size:,} bytes, over max_edit_bytes "
                f"({call.limits.max_edit_bytes:,}). Change it with bash or python."
            )
        before, after, data = _edited(path, original.data, edits, encoding)
        diff = clean(unified_diff(name, before, after, call.limits))
        return data, Result(diff or f"Changed only line ends in {name}.", diff=diff)

    return await change_file(path, plan, signal, call)


def _edited(path: str, data: bytes, edits: list[Edit], label: str | None) -> tuple[str, str, bytes]:
    """The text before, the text after, and the bytes after."""
    before, encoding = webencodings.decode(data, find_encoding(label), MARK_UNDECODED)
    if is_binary(before):
        raise TruffleError(BinaryFile().explain(path, len(data)))
    is_undecoded, is_notebook = UNDECODED in before, path.lower().endswith(".ipynb")
    for new in (each["new_text"] for each in edits):
        if is_undecoded and not label and not new.isascii():
            raise TruffleError(f"new_text is not ASCII, so nothing changed. {encoding_note(label)}")
        _check_encodable(new, encoding)
    before, encode = _reversible(data, encoding)
    try:
        after = replace_each(before, [(each["old_text"], each["new_text"]) for each in edits])
    except NoMatch as error:
        way_out = "Read the file, and copy the text exactly."
        if is_notebook:
            way_out = "A notebook is JSON on disk: copy the text from what grep shows."
        raise TruffleError(f"{error} {encoding_note(label) if is_undecoded else way_out}") from None
    if after == before:
        raise TruffleError("new_text is the same as old_text, so nothing changed. Give the change.")
    if is_notebook and not _is_json(after) and _is_json(before):
        raise TruffleError(
            "The edit would break the notebook's JSON, so nothing changed. "
            "Escape the quotes and line breaks in new_text."
        )
    return before, after, encode(after)


def _check_encodable(text: str, encoding: webencodings.Encoding) -> None:
    try:
        webencodings.encode(text, encoding)
    except UnicodeEncodeError as error:
        raise TruffleError(
            f"new_text holds {text[error.start]!r}, which {encoding.name} cannot store. "
            "Leave it out, or replace the file with write."
        ) from None


def _reversible(data: bytes, encoding: webencodings.Encoding) -> tuple[str, Callable[[str], bytes]]:
    """The text of `data`, and the function that turns it back into the very same bytes."""
    errors = "surrogatepass" if encoding.name.startswith("utf-16") else "surrogateescape"

    def encode(text: str) -> bytes:
        own_mark = webencodings.encode("", encoding)  # As utf-8-sig writes.
        return bytes(webencodings.encode(text, encoding, errors).removeprefix(own_mark))

    with suppress(UnicodeError):
        text, _ = webencodings.decode(data, encoding, errors)
        body = encode(text)
        mark = data[: len(data) - len(body)]
        if data.endswith(body) and not webencodings.decode(mark, encoding)[0]:
            return text, lambda changed: mark + encode(changed)
    raise TruffleError(
        f"Saving the file as {encoding.name} would alter other bytes too, so nothing changed. "
        "Check the encoding, or change it with python."
    )


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
