"""Which of the notebook's cells to tell, and how much of each, when not all fit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Image
from truffle_magic.core.text import plural
from truffle_magic.notebook.cells import Cell, Notebook, users_code
from truffle_magic.notebook.excerpt import excerpt, size
from truffle_magic.notebook.outputs import for_the_model, listed
from truffle_magic.secrets.masking import Secrets

_NEAR = 3
_RECENT = 10
_CELL_BYTES = 1_500
_FAR_CELL_BYTES = 300
_NOTE_BYTES = 120
_MAX_FIGURES = 2
_NAMED = re.compile(r"(?i)\bcells? #?([\w-]+(?:(?:, | and )\d+)*)|\b(?:in|out) ?\[(\d{1,9})\]")


@dataclass(frozen=True)
class Seen:
    """The cells at the last briefing."""

    stamps: Mapping[str, int] = field(default_factory=dict)
    opened: Mapping[str, int] = field(default_factory=dict)
    """The stamps of those that were told along with their outputs."""


@dataclass
class Outline:
    lines: list[str]
    images: list[Image]
    seen: Seen
    shown: list[Cell]
    """Those whose whole source is in `lines`."""


def cell_above(notebook: Notebook) -> Cell | None:
    return next((cell for cell in reversed(notebook.above) if _is_users(cell)), None)


def outline(
    notebook: Notebook,
    ran: Sequence[Cell],
    seen: Seen,
    prompt: str,
    secrets: Secrets,
    limits: Limits,
    *,
    source_bytes: int,
    output_bytes: int,
) -> Outline:
    """`ran` are the runs since the last briefing. With no `output_bytes`, outputs are listed."""
    runs = {run.source: run for run in ran}
    cells = [cell for cell in notebook.cells if cell.id != notebook.here and _is_users(cell)]
    by_code = {_code(cell): cell for cell in cells if cell.kind == "code"}
    # A run whose source no cell has any more is told by its number alone.
    strays = {run.source: run for run in ran if run.source not in by_code}
    latest = sorted(runs.values(), key=lambda run: run.count or 0, reverse=True)[:_RECENT]
    recent = [by_code.get(run.source) or strays[run.source] for run in latest]
    above = [cell for cell in reversed(notebook.above) if _is_users(cell)]
    near = [*above[:1], *[cell for cell in above if cell.kind == "code"][:_NEAR]]

    stamps = {c.id: hash((c.source, c.count, c.has_outputs, bool(output_bytes))) for c in cells}
    due = [c for c in near if seen.opened.get(c.id) != stamps[c.id]]
    opened = _distinct(_named(notebook, prompt), due[:1], recent[:1], due)
    changed = [
        cell for cell in _distinct(above, cells) if seen.stamps.get(cell.id) != stamps[cell.id]
    ]
    prose = [cell for cell in cells if cell.kind == "markdown"]
    title = [cell for cell in prose[:1] if cell in changed]
    wanted = _distinct(opened, title, recent, changed)

    texts: dict[str, str] = {}
    shown, room = [], source_bytes - _NOTE_BYTES
    close = {cell.id for cell in [*opened, *recent]}
    for cell in wanted:
        label = cell.id if cell.source in strays else notebook.label(cell)
        run, code = runs.get(_code(cell)), _code(cell) or cell.source
        ending = " (failed)" if run and run.failed else " (stopped)" if run and run.stopped else ""
        share = min(_CELL_BYTES if cell.id in close else _FAR_CELL_BYTES, max(room * 2 // 3, 80))
        source = excerpt(code, secrets, share)
        text = f"{label}{ending}:\n{source}"
        if cell.has_outputs and cell in opened and not output_bytes:
            text += f"\nOutput, not sent: {listed(cell.outputs()) or 'none'}."
        room -= size(text) + 1
        if room < 0:
            break
        texts[cell.id] = text
        if cell.whole and size(code) <= share:
            shown.append(cell)

    images: list[Image] = []
    speaking = [cell for cell in opened if output_bytes and cell.has_outputs and cell.id in texts]
    for n, cell in enumerate(speaking):
        share = output_bytes if n == len(speaking) - 1 else output_bytes * 2 // 3
        result = for_the_model(
            cell.outputs(), secrets, replace(limits, max_result_bytes=max(share - 150, 60))
        )
        figures = result.images[::-1][: _MAX_FIGURES - len(images)][::-1]
        attached = f" ({plural(len(figures), 'figure')} attached)" if figures else ""
        text = f"\nOutput{attached}:\n{result.text}"
        output_bytes -= size(text)
        if output_bytes < 0:
            break
        texts[cell.id] += text
        images[:0] = figures

    lines = [texts[c.id] for c in [*strays.values(), *notebook.cells] if c.id in texts]
    if left_out := len(_distinct(wanted, list(strays.values()))) - len(texts):
        lines.append(f"({plural(left_out, 'more cell')} left out.)")
    if not notebook.doubt and (gone := seen.stamps.keys() - {c.id for c in notebook.cells}):
        lines.append(f"({plural(len(gone), 'cell')} deleted, so positions have changed.)")
    told = {c.id: stamps[c.id] for c in opened if c.id in texts and c.id in stamps}
    if lines:
        lines.insert(0, "Cells:")
    return Outline(lines, images, Seen(stamps, {**seen.opened, **told}), shown)


def _named(notebook: Notebook, prompt: str) -> list[Cell]:
    """Those that the prompt calls ``cell 3``, ``In[7]``, or by their id."""
    found = _NAMED.findall(prompt)[:_RECENT]
    words = [word for listing, _ in found for word in re.split(", | and ", listing)]
    counts = [count for _, count in found]
    return [
        cell
        for cell in (notebook.cells if found else ())
        if str(cell.position) in words
        or str(cell.count) in counts
        or any(word == cell.id or (len(word) >= 6 and cell.id.startswith(word)) for word in words)
    ][:_RECENT]


def _code(cell: Cell) -> str:
    return users_code(cell.source) if cell.kind == "code" else cell.source.strip()


def _is_users(cell: Cell) -> bool:
    return bool(_code(cell))


def _distinct(*groups: Sequence[Cell]) -> list[Cell]:
    return list({cell.id: cell for group in groups for cell in group}.values())
