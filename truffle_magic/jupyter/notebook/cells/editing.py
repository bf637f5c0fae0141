"""``insert``, ``replace`` and ``delete``: from the model's words to one checked `Edit`."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.text import clean, one_line, with_notes
from truffle_magic.core.tool import Call
from truffle_magic.files.diff import unified_diff
from truffle_magic.jupyter.notebook.cells.edit import (
    CHANGED,
    GONE,
    LOCKED,
    NO_PAGE,
    Action,
    Edit,
    Target,
)
from truffle_magic.jupyter.notebook.cells.offering import Offering
from truffle_magic.jupyter.notebook.cells.recorded import Take
from truffle_magic.jupyter.notebook.picture import Picture
from truffle_magic.jupyter.notebook.picture.cells import Cell, Notebook
from truffle_magic.jupyter.notebook.picture.saved import NO_ID

_MARKDOWN = re.compile(r"\s*%%markdown[ \t]*\n")
_LEFT_OUT = Result("This failed in the recording, so it is left out.", failed=True)
_MADE_BEFORE = Result("The notebook has had this change before, so it is not made again.")
_SAME = "That is the cell's source already, so nothing changed."


@dataclass(frozen=True)
class Asked:
    action: Action
    cell: str
    source: str
    path: str
    """Empty for the notebook that the agent is in."""

    def done(self, new_id: str, is_code: bool) -> str:
        """Of nothing but what was asked, so that a replay can say it without the cell."""
        verb = {"insert": "Inserted", "replace": "Replaced", "delete": "Deleted"}[self.action]
        name = self._name(new_id)
        if self.path:
            stale = " Its outputs are still the old ones." * (is_code and self.action == "replace")
            return f"{verb} cell {name} in {one_line(self.path, 200)}.{stale}"
        to_run = is_code and self.action != "delete"
        return f"{verb} cell {name}." + " It has not run yet: use action run on it." * to_run

    def offered(self, new_id: str) -> str:
        return (
            "Cells cannot be changed in this front end, so the user is offered that as a new cell. "
            f"To try it, run cell {self._name(new_id)}."
        )

    def _name(self, new_id: str) -> str:
        return new_id if self.action == "insert" else one_line(self.cell, 60).removeprefix("cell ")


class Editor:
    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._last_after: dict[str, str] = {}
        """So that cells which are put after the same cell come in the order of their calls."""

    async def change(
        self, target: Target, asked: Asked, take: Take, signal: AbortSignal, call: Call
    ) -> Result:
        if asked.action != "delete" and not asked.source.strip():
            raise TruffleError(f"{asked.action} needs source: the whole text of the cell.")
        if take.had_failed:
            left_out = take.as_recorded(_LEFT_OUT, CHANGED, GONE, LOCKED, NO_PAGE)
            if left_out is _LEFT_OUT:  # Then it may fail again in the same way.
                await off_loop(lambda: self._plan(target, asked, take, signal, call.limits))
            return left_out
        wordings = [asked.done(take.id, True), asked.done(take.id, False), asked.offered(take.id)]
        if take.is_replay and await off_loop(lambda: target.has_had(take.id, signal)):
            return take.as_recorded(_MADE_BEFORE, *wordings)
        edit, anchor = await off_loop(lambda: self._plan(target, asked, take, signal, call.limits))
        cell = edit.cell
        texts = asked.done(cell.id, cell.kind == "code"), asked.offered(cell.id)
        done = Result(texts[isinstance(target, Offering)], diff=edit.diff)
        if edit.action == "replace" and edit.before == cell.source:
            result = replace(done, diff="", shown=(_SAME,))
        else:
            result = await target.apply(edit, done, signal, call)
        if anchor is not None:
            self._last_after[anchor] = cell.id
        if edit.action != "delete" and result.text == texts[0]:
            self._picture.note_shown(target.key + cell.id, cell.source)
        return take.as_recorded(result, *texts)

    def _plan(
        self, target: Target, asked: Asked, take: Take, signal: AbortSignal, limits: Limits
    ) -> tuple[Edit, str | None]:
        """Also, for an insertion, the key of its place."""
        notebook, source = target.look(signal), clean(asked.source)
        if isinstance(target, Offering) and asked.cell and take.is_replay and not take.had_failed:
            notebook = _with_cell(notebook, asked.cell)
        action, after, anchor = asked.action, None, None
        if action == "insert":
            by_id = {cell.id: cell for cell in notebook.cells}
            after = notebook.find(asked.cell) if asked.cell else by_id.get(notebook.here or "")
            anchor = target.key + (after.id if after else "")
            after = by_id.get(self._last_after.get(anchor, ""), after)
            cell, before = _new_cell(notebook, source, take.id, after), ""
            if cell.id == take.id and cell.id in by_id:  # The same prompt has been run before.
                action, before = "replace", cell.source
        else:
            cell = target.whole(changeable(notebook, asked.cell, action), signal)
            before, seen = cell.source, self._picture.expected(target.key + cell.id)
            # An offer overwrites nothing, and a replay may meet a file that was checked out anew.
            is_moot = isinstance(target, Offering) or (take.is_replay and asked.path)
            if seen not in (None, before) and not is_moot:
                raise TruffleError(CHANGED)
            if action == "replace":
                cell = replace(cell, source=source if cell.kind == "code" else _unmarked(source))
        name = f"cell {notebook.name(cell)}"
        place = f", after cell {notebook.name(after)}" if after else ""
        heading = one_line(name + f" of {asked.path}" * bool(asked.path) + place, 300)
        lines = _diff(before, "" if action == "delete" else cell.source, limits)
        mark = take.id if take.is_taped else None
        return Edit(action, cell, before, after, name, with_notes(heading, lines), mark), anchor


def changeable(notebook: Notebook, name: str, action: str) -> Cell:
    if not name.strip():
        raise TruffleError(f"{action} needs cell: its id. Read the notebook for the ids.")
    if (cell := notebook.find(name)).id == notebook.here:
        raise TruffleError(f"That cell is this very request, so you cannot {action} it.")
    return cell


def _with_cell(notebook: Notebook, name: str) -> Notebook:
    """Under nbval no cell is known, yet the cells below need what the new source makes."""
    with suppress(TruffleError):
        notebook.find(name)
        return notebook
    return replace(notebook, cells=[*notebook.cells, Cell(name, "code", "", None)])


def _new_cell(notebook: Notebook, source: str, new_id: str, after: Cell | None) -> Cell:
    kind, source = "markdown" if _MARKDOWN.match(source) else "code", _unmarked(source)
    if not notebook.doubt and any(cell.id == f"{NO_ID}1" for cell in notebook.cells[:1]):
        position = (after.position if after else None) or len(notebook.cells)
        return Cell(f"{NO_ID}{position + 1}", kind, source, None)
    if any(cell.id == new_id and cell.source != source for cell in notebook.cells):
        new_id = os.urandom(4).hex()
    return Cell(new_id, kind, source, None)


def _unmarked(source: str) -> str:
    return source[found.end() :] if (found := _MARKDOWN.match(source)) else source


def _diff(before: str, after: str, limits: Limits) -> str:
    """Without the names of files, and without a remark on each last line."""
    old, new = (text and text.removesuffix("\n") + "\n" for text in (before, after))
    return unified_diff("cell", old, new, limits).split("\n", 2)[-1]
