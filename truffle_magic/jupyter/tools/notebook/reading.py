"""``read``: a list of all cells, or one cell with its outputs."""

from collections.abc import Callable
from dataclasses import replace

from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.result import Result
from truffle_magic.core.text import cut_note, head, one_line, plural, with_notes
from truffle_magic.jupyter.tools.notebook.edit import title
from truffle_magic.notebook.cells import Cell, Notebook
from truffle_magic.notebook.excerpt import excerpt, size
from truffle_magic.notebook.outputs import for_the_model
from truffle_magic.secrets.masking import Secrets

_LIST_BYTES = 16 * KB
_LEAST_FOR_LINES = 200
_LINE_CHARS = 60
_MOVED = "Cells have moved. Until you list them again, a position means what it did. Use ids."


def list_cells(
    notebook: Notebook, secrets: Secrets, limits: Limits, note_shown: Callable[[Cell], object]
) -> Result:
    cells = notebook.cells
    share = min(limits.max_result_bytes, _LIST_BYTES) // max(len(cells), 1)
    entries = [_entry(notebook, cell, secrets, share) for cell in cells]
    whole = "".join(entries)
    text = head(whole, limits)
    end = 0
    for cell, entry in zip(cells, entries, strict=True):
        end += len(entry)
        is_whole = cell.whole and share >= max(size(cell.source), _LEAST_FOR_LINES)
        if is_whole and end <= len(text):
            note_shown(cell)
    rest = cut_note(f"There are {len(cells):,} cells. Read one by its place, as #{len(cells)}.")
    return Result(
        with_notes(text or "The notebook has no cells.", rest if text != whole else ""),
        shown=(f"Listed {plural(len(cells), 'cell')}.",),
    )


def read_cell(
    notebook: Notebook,
    cell: Cell,
    secrets: Secrets,
    limits: Limits,
    note_shown: Callable[[Cell], object],
) -> Result:
    """Blocks."""
    half = limits.max_result_bytes // 2
    text = f"{_label(notebook, cell)}:\n{excerpt(cell.source, secrets, half)}"
    note_shown(cell)
    shown = (f"Read {title(cell)}.",)
    notes: tuple[str, ...] = ()
    if notebook.seen is not None and notebook.seen.get(cell.id) != cell.position:
        notes = (_MOVED,)
    if not cell.has_outputs:
        text = with_notes(text, "It has no output.") if cell.kind == "code" else with_notes(text)
        return Result(text, shown=shown, notes=notes)
    outputs = for_the_model(cell.outputs(), secrets, replace(limits, max_result_bytes=half))
    return replace(
        outputs, text=with_notes(text, "Output:", outputs.text), shown=shown, notes=notes
    )


def _entry(notebook: Notebook, cell: Cell, secrets: Secrets, share: int) -> str:
    if cell.id == notebook.here:
        return f"{_label(notebook, cell)}: this request\n"
    label = _label(notebook, cell)
    if cell.has_outputs:
        label += ", with output"
    if share < _LEAST_FOR_LINES:
        return f"{label}: {one_line(excerpt(cell.source, secrets, KB), _LINE_CHARS)}\n"
    return f"{label}:\n{excerpt(cell.source, secrets, share).rstrip()}\n"


def _label(notebook: Notebook, cell: Cell) -> str:
    """Without its count, which differs from one replay to the next."""
    return notebook.label(replace(cell, count=None))
