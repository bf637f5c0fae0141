"""The `ls` tool."""

import bisect
import os

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.result import Result
from truffle_magic.core.text import cut_note, head, with_notes
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import READS
from truffle_magic.files.pacing import give_way
from truffle_magic.files.paths import explained, locate, quoted


@with_traits(READS)
def ls(path: str = ".", *, signal: AbortSignal, call: Call) -> Result:
    """List a folder. The names of folders end with /."""
    signal.raise_if_aborted()
    first: list[tuple[str, str]] = []
    total = 0

    def listing() -> Result:
        text = head("\n".join(name for _, name in first.copy()), call.limits)
        if (shown := len(text.splitlines())) < total:
            way_out = f"{shown:,} of {total:,} entries are shown. Use find with a pattern."
            return Result(with_notes(text, cut_note(way_out)))
        return Result(text)

    call.report(listing)
    location = locate(path)
    if os.path.isfile(location):
        raise TruffleError(f"{quoted(path)} is a file, not a folder. Open it with read.")
    with explained("list", path), os.scandir(location) as entries:
        for entry in entries:
            give_way()
            signal.raise_if_aborted()
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            name = f"{entry.name}/" if is_folder else entry.name
            bisect.insort(first, (entry.name.casefold(), quoted(name)))
            del first[call.limits.max_ls_entries :]
            total += 1
    return listing() if total else Result("(The folder is empty.)")
