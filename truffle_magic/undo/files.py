"""The files that one turn changed, and the way back."""

import os
import time
from collections.abc import Callable, Iterable
from functools import partial

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.filesystem import folded, real_entry, real_path, real_working_folder
from truffle_magic.process.folders import data_folder
from truffle_magic.undo.outcome import Outcome
from truffle_magic.undo.snapshots import store
from truffle_magic.undo.snapshots.client import Client
from truffle_magic.undo.snapshots.databases import database_of, databases_among, is_open
from truffle_magic.undo.snapshots.restore import (
    CHANGED,
    CHECKPOINTED,
    Contents,
    held_among,
    restore,
)
from truffle_magic.undo.snapshots.scan import is_within
from truffle_magic.undo.snapshots.store import Change, Record
from truffle_magic.undo.snapshots.summary import (
    MAX_NAMES,
    name_of,
    names,
    shown_path,
    summary,
    without_journals,
)
from truffle_magic.undo.snapshots.writers import file_clock

_POLL_SECONDS = 0.02
_DOUBTED = "which something else may have changed"


def store_folder() -> str:
    return real_path(data_folder("snapshots"))


def stored_records(project: str = "") -> list[tuple[str, Record]]:
    """Of all projects, the latest first, each with its turn's id.

    One whose own project is gone is taken to have been renamed to `project`.
    """
    folders = store.folders(store_folder(), "turns")[::-1]
    return [(folder.rpartition("-")[2], Record(folder, project)) for folder in folders]


class Files:
    def __init__(self, record: Record | None = None) -> None:
        self.record = record
        self.client: Client | None = None
        self.users_cell_runs = False
        self._passed: set[Change] = set()
        """Those that an undo of the whole turn has left. They can still be named."""

    @property
    def is_open(self) -> bool:
        """Whether more changes may come, or some can be undone though the turn cannot."""
        return bool(self._passed or (self.client and not self.client.ended.reached))

    def note_users_cell(self, is_running: bool) -> None:
        self.users_cell_runs = is_running
        if self.client:
            self.client.order("users_cell", is_running=is_running, at=file_clock())

    def ignore(self, paths: list[str]) -> None:
        """An undo or a redo has just written them, which is none of this turn's doing. Blocks."""
        if self.client:
            self.client.order("compare", ignored=paths).join()

    def settle(self, signal: AbortSignal) -> None:
        """Blocks until all that has changed so far is in the record."""
        if self.client:
            self.client.order("compare", ignored=[])
            saved = self.client.order("saved")
            while not saved.join(_POLL_SECONDS):
                signal.raise_if_aborted()
        elif self.record:  # The process of a kernel that crashed may still be saving.
            while store.is_in_use(self.record.folder):
                signal.raise_if_aborted()
                time.sleep(_POLL_SECONDS)

    def standing(self) -> list[Change]:
        changes = self.record.read().values() if self.record else ()
        return [change for change in changes if not change.undone]

    def is_empty(self) -> bool:
        changes = self.record.read().values() if self.record else ()
        return all(change.undone or change in self._passed for change in changes)

    def way_to_redo(self) -> Callable[[], Outcome] | None:
        """For what an earlier kernel undid."""
        changes = self.record.read().values() if self.record else ()
        paths = [change.path for change in changes if change.undone]
        return partial(self._again, paths, undo=False) if paths else None

    def summary(self) -> list[str]:
        changes, folder = self._untried(), real_working_folder()
        phrases = summary((change for change in changes if change.sure), folder)
        if doubted := [change for change in changes if not change.sure]:
            phrases.append(f"may have changed {names(doubted, folder)}")
        return phrases

    def knows(self, name: str) -> bool:
        return bool(self.named(name))

    def named(self, name: str) -> list[Change]:
        """A folder stands for all in it, and either end of a move for both."""
        if not (self.record and name):
            return []
        changes = self.standing()
        for folder in (real_working_folder(), self.record.project):
            path = real_entry(os.path.abspath(os.path.join(folder, _expanded(name))))
            if found := {change for change in changes if _is_part(change.path, path)}:
                contents = {each for change in found for each in _contents(change)}
                return [each for each in changes if each in found or contents & _contents(each)]
        return []

    def undo(self, name: str | None) -> Outcome:
        changes = self._untried() if name is None else self.named(name)
        # Before anything is undone, while the connection still has its variable.
        paths = (change.path for change in changes if change.sure or name)
        for database in filter(is_open, databases_among(paths)):
            shown = shown_path(database, real_working_folder())
            raise TruffleError(
                f"Nothing was undone, because {shown} is open. "
                "Close its connections, as with con.close(), and undo again."
            )
        _refuse_if_held([change for change in changes if change.sure or name], undo=True)
        if name is not None:
            return self._restore(changes, undo=True, is_named=True)
        outcome = self._restore([change for change in changes if change.sure], undo=True)
        if doubted := [change for change in changes if not change.sure]:
            outcome.left.append(f"{names(doubted, real_working_folder())}, {_DOUBTED}")
            outcome.advice.append("If the agent did, take a file back with %truffle undo NAME.")
        self._passed |= set(self.standing())
        return outcome

    def _untried(self) -> list[Change]:
        return [change for change in self.standing() if change not in self._passed]

    def _restore(self, changes: list[Change], *, undo: bool, is_named: bool = False) -> Outcome:
        if not (self.record and changes):
            return Outcome()
        done, left = restore(self.record, changes, undo=undo, is_named=is_named)
        self.ignore(done)
        by_path, folder = {change.path: change for change in changes}, real_working_folder()
        shown = without_journals(by_path[path] for path in done if path in by_path)
        outcome = Outcome(_restored(shown, undo, folder), paths=done)
        for reason in dict.fromkeys(left.values()):
            stuck = [by_path[path] for path, why in left.items() if why == reason]
            outcome.left.append(f"{names(stuck, folder)}, {reason}")
            if undo and reason == CHANGED:
                outcome.advice += self._where_to_find(stuck[:3], folder)
            elif undo and reason == CHECKPOINTED:
                outcome.advice.append(
                    "To get it back as it was before the turn, run "
                    f"%truffle undo {name_of(stuck[0], folder)}. Redo can take that back."
                )
        if done:
            outcome.inverse = partial(self._again, done, undo=not undo)
        return outcome

    def _again(self, paths: list[str], *, undo: bool) -> Outcome:
        assert self.record
        if not (changes := self.record.read()):
            raise TruffleError("That turn's snapshot has expired, so its files stay as they are.")
        wanted = [changes[path] for path in paths if path in changes]
        _refuse_if_held(wanted, undo=undo)
        return self._restore(wanted, undo=undo)

    def _where_to_find(self, changes: list[Change], folder: str) -> Iterable[str]:
        assert self.record
        contents = Contents(self.record)
        for change in changes:
            if change.before and (path := contents.find(change.before)):
                yield f"{name_of(change, folder)} from before the turn is kept as {path}"


def _refuse_if_held(changes: list[Change], *, undo: bool) -> None:
    if path := held_among(changes, undo=undo):
        raise TruffleError(
            f"No file was changed, because a program has {shown_path(path, real_working_folder())} "
            f"open. Close it there, and {'undo' if undo else 'redo'} again."
        )


def _restored(changes: list[Change], undo: bool, folder: str) -> list[str]:
    parents = {os.path.dirname(change.path) for change in changes}
    back, removed = list[Change](), list[Change]()
    for change in changes:
        if change.path not in parents:
            (back if (change.before if undo else change.after) else removed).append(change)
    if len(changes) > MAX_NAMES:
        groups = [(back, ""), (removed, " (removed)")]
        return [names(group, folder) + note for group, note in groups if group]
    return [name_of(each, folder) for each in back] + [
        f"{name_of(each, folder)} (removed)" for each in removed
    ]


def _is_part(path: str, whole: str) -> bool:
    path, whole = folded(path), folded(whole)
    return is_within(path, whole) or database_of(path) == database_of(whole)


def _contents(change: Change) -> set[tuple[int, str]]:
    return {
        (each.inode, each.content) for each in (change.before, change.after) if each and each.size
    }


def _expanded(name: str) -> str:
    return os.path.expanduser(name.replace("\0", ""))
