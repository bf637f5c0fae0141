"""The `write` tool."""

import webencodings

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Result
from truffle_magic.core.text import with_notes
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import CHANGES_A_FILE
from truffle_magic.files.change import Original, change_file
from truffle_magic.files.decoding import is_binary
from truffle_magic.files.diff import unified_diff
from truffle_magic.files.paths import meant_off_loop, quoted


@with_traits(CHANGES_A_FILE)
async def write(path: str, content: str, *, signal: AbortSignal, call: Call) -> Result:
    """Create a file, or replace all of it. Missing folders are made."""
    path = await meant_off_loop(path, signal)

    def plan(original: Original | None) -> tuple[bytes, Result]:
        try:
            data = content.encode()
        except UnicodeEncodeError as error:
            raise TruffleError(
                f"content holds {content[error.start]!a}, half of a character. Remove it."
            ) from None
        diff, note = _describe(quoted(path), original, content, call.limits)
        text = with_notes(f"Wrote {len(data):,} bytes to {quoted(path)}.", note)
        if original and _has_only_crlf(original.data or b"") and b"\r" not in data:
            data = data.replace(b"\n", b"\r\n")  # `read` does not show them.
            diff, note = _describe(quoted(path), original, data.decode(), call.limits)
            plain, text = text, with_notes(f"Wrote {len(data):,} bytes to {quoted(path)}.", note)
            return data, Result(text, plain=plain, diff=with_notes(diff, note))
        return data, Result(text, diff=with_notes(diff, note))

    return await change_file(path, plan, signal, call, replaces_all=True)


def _has_only_crlf(data: bytes) -> bool:
    return 0 < data.count(b"\r\n") == data.count(b"\n")


def _describe(
    name: str, original: Original | None, content: str, limits: Limits
) -> tuple[str, str]:
    """The diff, and whatever else changes that a diff does not show."""
    if original is None:
        return unified_diff(name, None, content, limits), ""
    before, _ = webencodings.decode(original.data or b"", webencodings.UTF8)
    if original.data is None or is_binary(before):
        note = f"The {original.size:,} bytes that this replaces are not shown."
        return unified_diff(name, "", content, limits), note
    notes = []
    if "\r" in before and "\r" not in content:
        notes.append("Its line ends change to LF.")
    if before.encode() != original.data:
        notes.append("Its encoding changes to plain UTF-8.")
    return unified_diff(name, before, content, limits), " ".join(notes)
