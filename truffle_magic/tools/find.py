"""The `find` tool."""

import os
from contextlib import closing

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.result import Result
from truffle_magic.core.text import cut_note, head, with_notes
from truffle_magic.core.tool import Call, with_traits
from truffle_magic.core.traits import READS
from truffle_magic.files import globs
from truffle_magic.files.paths import composed, explained, locate, quoted
from truffle_magic.files.walk import Walk


@with_traits(READS)
def find(pattern: str, path: str = ".", *, signal: AbortSignal, call: Call) -> Result:
    """Find files by a glob, such as *.csv (at any depth) or src/**/*.py."""
    signal.raise_if_aborted()
    found: list[str] = []
    walk = Walk(signal, call.limits)

    def listing() -> Result:
        text = head("\n".join(sorted(found[: call.limits.max_find_paths])), call.limits)
        if (shown := len(text.splitlines())) < len(found):
            way_out = f"The first {shown:,} paths are shown. Give a narrower pattern or path."
            return Result(with_notes(text, cut_note(way_out)))
        return Result(text)

    call.report(listing)
    with explained("search", path), closing(walk.matches(path, pattern)) as matches:
        if os.path.isfile(locate(path)):
            if globs.matcher(globs.parse(pattern)[1])(composed(os.path.basename(path))):
                found.append(quoted(path))
        else:
            os.stat(locate(path))
            for shown, _ in matches:
                found.append(quoted(shown))
                if len(found) > call.limits.max_find_paths:
                    break
    return Result(with_notes(listing().text or "No paths match.", *walk.notes(found=bool(found))))
