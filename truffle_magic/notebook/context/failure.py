"""The user's last error, in brief."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from truffle_magic.core.terminal import strip_colour
from truffle_magic.core.text import one_line, plural
from truffle_magic.notebook.cells import Cell
from truffle_magic.notebook.excerpt import excerpt
from truffle_magic.secrets.masking import Secrets

# Not the arguments after the name: under `%xmode Verbose` they come with their values.
_PLACE = re.compile(r"\s*((?:Cell(?: In ?\[\d+\])?, line |File .+?:)\d+(?:,? in [^(\n]+)?)")
_MARKED_LINE = re.compile(r"(?m)^-*> *(?P<number>\d+) (?P<code>.*)")
_PLACES_IN_IPYTHON_7 = (
    re.compile(r"(?P<file>(?:[~/<]|\w:\\).*?) in (?P<name>[\w.]+|<[^\n>]+>)(?:\(.*)?(?=\n)"),
    re.compile(r'  File "(?P<file>.+)", line (?P<number>\d+)(?:, in (?P<name>.+))?'),
)
_FILE_OF_A_CELL = re.compile(r"ipykernel_\d+[/\\]\d+\.py$|^<ipython-input-")
_IN_A_GROUP = re.compile(r"(?m)^ *\| (\S.*)")
_OWN_FRAMES = 4


def last_failure(history: Sequence[Cell]) -> Cell | None:
    """None if the same code has run without error since."""
    mended = set()
    for cell in reversed(history):
        if cell.failed:
            return None if cell.source in mended else cell
        if cell.error is None:
            mended.add(cell.source)
    return None


def failure_section(
    cell: Cell, later_cells: int, log: str, secrets: Secrets, max_bytes: int
) -> str:
    """`log` is the end of its command's output, for a cell whose traceback has no frames."""
    assert cell.error is not None
    frames, message = _read_traceback(cell.error)
    parts = [
        excerpt("\n".join(frames) or log, secrets, max_bytes * 6 // 10),
        excerpt(message, secrets, max_bytes * 4 // 10),
    ]
    since = f", {plural(later_cells, 'cell')} before the latest" if later_cells else ""
    return "\n".join([f"Last error, in In[{cell.count}]{since}:", *filter(None, parts)])


def _read_traceback(exception: Mapping[str, Any]) -> tuple[list[str], str]:
    """The notebook's own frames and the innermost one, and the message."""
    entries = [strip_colour(entry) for entry in exception["traceback"] or () if type(entry) is str]
    entries = [*map(_as_since_ipython_8, entries)]
    places = {n: found[1] for n, entry in enumerate(entries) if (found := _PLACE.match(entry))}
    if not places:
        members = _IN_A_GROUP.findall("".join(entries))
        return [], "\n".join(members) or f"{exception['ename']}: {exception['evalue']}"
    *outer, innermost = places
    own = [n for n in outer if places[n].startswith("Cell")]
    kept = sorted({*own[:1], *own[1 - _OWN_FRAMES :]})
    frames = [_frame(places[n], entries[n]) for n in kept]
    if innermost == len(entries) - 1:  # A syntax error is one entry, with a caret.
        return frames, entries[innermost].strip()
    message = "\n".join(entry.strip("\n") for entry in entries[innermost + 1 :])
    return [*frames, _frame(places[innermost], entries[innermost])], message


def _as_since_ipython_8(entry: str) -> str:
    """Version 7 starts a frame differently, and names a cell by a temporary file."""
    in_context, plain = _PLACES_IN_IPYTHON_7
    marked = _MARKED_LINE.search(entry)
    found = in_context.match(entry) if marked else plain.match(entry)
    if not found or _PLACE.match(entry):
        return entry
    number, name = (marked or found)["number"], found["name"]
    place = "Cell, line " if _FILE_OF_A_CELL.search(found["file"]) else f"File {found['file']}:"
    within = f", in {name}" if name and not name.startswith(("<module", "<cell line")) else ""
    return f"{'' if marked else '  '}{place}{number}{within}{entry[found.end() :]}"


def _frame(place: str, entry: str) -> str:
    marked = _MARKED_LINE.search(entry)
    plain = entry.strip().split("\n")[1:2] if entry.startswith(" ") else []
    return "\n    ".join(
        [place, *(one_line(s, 200) for s in ([marked["code"]] if marked else plain))]
    )
