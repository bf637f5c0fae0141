"""Where a prompt's cell is among the others, which decides what running it does to the history."""

from collections.abc import Collection, Sequence

from truffle_magic.agent.conversation import Place
from truffle_magic.jupyter.notebook.context.cells import is_prompt
from truffle_magic.jupyter.notebook.picture.cells import Notebook


def place_of(
    cell_id: str | None, notebook: Notebook, answered: Sequence[str], deleted: Collection[str]
) -> Place:
    """Where positions are not known, a cell that had its first answer later counts as lower."""
    cells = {
        cell.id: cell for cell in notebook.cells if cell.id not in deleted or not notebook.doubt
    }
    positions = {cell.id: cell.position for cell in cells.values() if cell.position}
    later = set(answered[answered.index(cell_id) + 1 :] if cell_id in answered else ())
    later -= set(deleted)
    if cell_id not in positions:
        return Place(is_last=not later)
    above = frozenset(each for each in positions if positions[each] < positions[cell_id])
    below = (cells[each] for each in positions if positions[each] > positions[cell_id])
    unplaced = notebook.doubt and later - positions.keys()
    return Place(not unplaced and not any(is_prompt(cell.source) for cell in below), above)
