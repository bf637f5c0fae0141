"""``insert``, ``replace`` and ``delete``: from the model's words to one checked `Edit`."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.text import clean, one_line, with_notes
from truffle_magic.core.tool import Call
from truffle_magic.files.diff import unified_diff
from truffle_magic.jupyter.tools.notebook.edit import (
    CHANGED,
    GONE,
    LOCKED,
    MARKDOWN,
    NO_PAGE,
    Action,
    Edit,
    Target,
    kind_and_source,
)
from truffle_magic.jupyter.tools.notebook.offering import Offering
from truffle_magic.jupyter.tools.notebook.recorded import RecordedCall
from truffle_magic.notebook.cells import Cell, Notebook
from truffle_magic.notebook.seen import SeenCells

if TYPE_CHECKING:
    from truffle_magic.jupyter.rerun import Rerun

_LEFT_OUT = Result("This failed in the recording, so it is left out.", failed=True)
_MADE_BEFORE = Result("The notebook has had this change before, so it is not made again.")
_EDITED = Result("The cell has been edited since the recording was made, so it stays as it is.")
_SAME = "That is the cell's source already, so nothing changed."
_NOW_CODE = "It was a Markdown cell, and is now code. If it is text, start it with %%markdown."
_STILL_TEXT = "It is still a Markdown cell. If that is code, insert it and delete this cell."


@dataclass(frozen=True)
class Asked:
    action: Action
    cell: str
    source: str
    path: str
    """Empty for the notebook that the agent is in."""
    runs: bool = False
    """The same call goes on to run the cell."""

    def done(self, new_id: str, is_code: bool) -> str:
        """Of nothing but what was asked, so that a replay can say it without the cell."""
        verb = {"insert": "Inserted", "replace": "Replaced", "delete": "Deleted"}[self.action]
        name = self._name(new_id)
        if self.path:
            text = f"{verb} cell {name} in {one_line(self.path, 200)}."
            if is_code and self.action == "replace":
                text += " Its outputs are still the old ones."
        else:
            text = f"{verb} cell {name}."
            if is_code and self.action != "delete" and not self.runs:
                text += " It has not run yet: use action run on it."
        return text

    def offered(self, new_id: str) -> str:
        name = self._name(new_id)
        return (
            "Cells cannot be changed in this front end, so the user is offered that as a new cell. "
        ) + (f"Its id is {name}." if self.runs else f"To try it, run cell {name}.")

    def _name(self, new_id: str) -> str:
        return new_id if self.action == "insert" else one_line(self.cell, 60).removeprefix("cell ")


class Editor:
    def __init__(
        self,
        seen: SeenCells,
        look: Callable[[Target, AbortSignal], Notebook],
        rerun: "Rerun | None",
    ) -> None:
        self._seen, self._look, self._rerun = seen, look, rerun
        self._last_after: dict[str, str] = {}
        """So that cells which are put after the same cell come in the order of their calls."""
        self.changed: dict[str, Cell] = {}
        """By each call that went well, the cell as it left it."""

    async def change(
        self, target: Target, asked: Asked, recorded: RecordedCall, signal: AbortSignal, call: Call
    ) -> Result:
        if asked.action != "delete" and not asked.source.strip():
            raise TruffleError(f"{asked.action} needs source: the whole text of the cell.")
        if recorded.had_failed:
            left_out = recorded.reword(_LEFT_OUT, CHANGED, GONE, LOCKED, NO_PAGE)
            if left_out is _LEFT_OUT:  # Then it may fail again in the same way.
                await off_loop(lambda: self._plan(target, asked, recorded, signal, call.limits))
            return left_out
        wordings = [
            asked.done(recorded.id, True),
            asked.done(recorded.id, False),
            asked.offered(recorded.id),
        ]
        if recorded.is_replay and self._rerun and not asked.path:
            self._rerun.note_replayed_change()
        is_offer = isinstance(target, Offering)
        if recorded.is_replay and is_offer and asked.action == "delete":
            return recorded.reword(_MADE_BEFORE, *wordings)
        if recorded.is_replay and await off_loop(lambda: target.has_had(recorded.id, signal)):
            return recorded.reword(_MADE_BEFORE, *wordings)
        edit, anchor, notebook = await off_loop(
            lambda: self._plan(target, asked, recorded, signal, call.limits)
        )
        cell = edit.cell
        # A file's cell that was text has no old outputs to speak of.
        is_code = cell.kind == "code" and not (asked.path and edit.changes_kind)
        texts = asked.done(cell.id, is_code), asked.offered(cell.id)
        done = Result(texts[1] if is_offer else texts[0], diff=edit.diff)
        is_same = edit.before == cell.source and not (edit.changes_kind or cell.offered)
        if edit.action == "replace" and is_same:
            result = replace(done, diff="", shown=(_SAME,), notes=(_SAME,))
        elif self._rerun and not is_offer and self._rerun.would_overwrite(recorded.id, edit.before):
            return recorded.reword(_EDITED, *wordings)
        else:
            if edit.action == "replace" and edit.kind_before == "markdown":
                done = replace(done, notes=_about_kind(cell, asked))
            result = await target.apply(edit, done, signal, call)
        if self._rerun and not (recorded.is_replay or result.failed):
            if edit.action != "insert":
                self._rerun.note_source_before(recorded.id, edit.before)
            if not asked.path:
                _note_change(self._rerun, edit, notebook, is_offer=is_offer)
        if not result.failed:
            self.changed[recorded.id] = cell
        if anchor is not None:
            self._last_after[anchor] = cell.id
        if edit.action != "delete" and not (is_offer or result.failed):
            self._seen.note_shown(target.key + cell.id, cell.source)
        return recorded.reword(result, *texts, *wordings)

    def _plan(
        self,
        target: Target,
        asked: Asked,
        recorded: RecordedCall,
        signal: AbortSignal,
        limits: Limits,
    ) -> tuple[Edit, str | None, Notebook]:
        """Also, for an insertion, the key of its place. Last, the notebook as it was."""
        notebook, source = self._look(target, signal), clean(asked.source)
        if (
            isinstance(target, Offering)
            and asked.cell
            and recorded.is_replay
            and not recorded.had_failed
        ):
            notebook = _with_cell(notebook, asked.cell)
        action, after, anchor = asked.action, None, None
        if action == "insert":
            by_id = {cell.id: cell for cell in notebook.cells}
            after = notebook.find(asked.cell) if asked.cell else by_id.get(notebook.here or "")
            anchor = target.key + (after.id if after else "")
            after = by_id.get(self._last_after.get(anchor, ""), after)
            cell, before = _new_cell(notebook, source, recorded.id), ""
            kind_before = cell.kind
            if cell.id == recorded.id and cell.id in by_id:  # The same prompt has been run before.
                action, before = "replace", cell.source
                cell = replace(cell, offered=by_id[cell.id].offered)
        else:
            cell = target.whole(changeable(notebook, asked.cell, action), signal)
            before, seen = cell.source, self._seen.expected(target.key + cell.id)
            kind_before = cell.kind
            # An offer overwrites nothing, and a replay may meet a file that was checked out anew.
            is_moot = isinstance(target, Offering) or (recorded.is_replay and asked.path)
            if seen not in (None, before) and not is_moot:
                raise TruffleError(CHANGED)
            if action == "replace":
                kind, source = kind_and_source(source, cell.kind)
                cell = replace(cell, kind=kind, source=source)
        heading = name = f"cell {notebook.name(cell)}"
        if asked.path:
            heading += f" of {asked.path}"
        if after:
            heading += f", after cell {notebook.name(after)}"
        if cell.kind != kind_before:
            heading += f", from {kind_before} to {cell.kind}"
        if isinstance(target, Offering):
            heading = f"An offer for {heading}"
        lines = _diff(before, "" if action == "delete" else cell.source, limits)
        mark = recorded.id if recorded.is_recorded else None
        diff = with_notes(one_line(heading, 300), lines)
        return Edit(action, cell, before, kind_before, after, name, diff, mark), anchor, notebook


def _note_change(rerun: "Rerun", edit: Edit, notebook: Notebook, *, is_offer: bool) -> None:
    cells, before = list(notebook.cells), replace(edit.cell, source=edit.before)
    if edit.action == "insert":
        # An offer comes below the turn, wherever the agent wanted it.
        after = None if is_offer else edit.after_cell
        ids = [each.id for each in cells]
        cells.insert(ids.index(after.id) + 1 if after else len(cells), before)
    is_code = edit.action != "delete" and edit.cell.kind == "code"
    rerun.note_change(replace(notebook, cells=cells), before, edit.cell.source if is_code else "")


def _about_kind(cell: Cell, asked: Asked) -> tuple[str, ...]:
    """For a cell that held Markdown, where the model may not have said which type it meant."""
    if cell.kind == "code":
        return (_NOW_CODE,)
    return () if asked.source.lstrip().startswith(MARKDOWN.strip()) else (_STILL_TEXT,)


def changeable(notebook: Notebook, name: str, action: str) -> Cell:
    if not name.strip():
        raise TruffleError(f"{action} needs cell: its id. Read the notebook for the ids.")
    cell = notebook.find(name)
    if cell.id == notebook.here:
        raise TruffleError(f"That cell is this very request, so you cannot {action} it.")
    return cell


def _with_cell(notebook: Notebook, name: str) -> Notebook:
    """Under nbval no cell is known, yet the cells below need what the new source makes."""
    with suppress(TruffleError):
        notebook.find(name)
        return notebook
    return replace(notebook, cells=[*notebook.cells, Cell(name, "code", "", None)])


def _new_cell(notebook: Notebook, source: str, new_id: str) -> Cell:
    kind, source = kind_and_source(source)
    if any(cell.id == new_id and cell.source != source for cell in notebook.cells):
        new_id = os.urandom(4).hex()
    return Cell(new_id, kind, source, None)


def _diff(before: str, after: str, limits: Limits) -> str:
    """Without the names of files, and without a remark on each last line."""
    old, new = (text and text.removesuffix("\n") + "\n" for text in (before, after))
    return unified_diff("cell", old, new, limits).split("\n", 2)[-1]
