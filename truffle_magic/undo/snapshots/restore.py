"""Takes files back to how they were, or forward again. What it replaces, it keeps."""

import filecmp
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeGuard

from truffle_magic.core.filesystem import folded, is_held, make_removable, real_entry, real_path
from truffle_magic.undo.snapshots.backup import SMALL
from truffle_magic.undo.snapshots.copying import check_room, copy, drafted, link_or_copy
from truffle_magic.undo.snapshots.databases import databases_among, is_open, journals_of
from truffle_magic.undo.snapshots.scan import content_id, status_of
from truffle_magic.undo.snapshots.store import Change, Record, Version

CHANGED = "which has been changed since"
OPEN = "which a connection has open"
HELD = "which a program has open"
CHECKPOINTED = "which has been closed or written since"


class _Step(NamedTuple):
    path: str
    now: Version | None
    wanted: Version | None

    @property
    def keeps_kind(self) -> bool:
        return bool(self.now and self.wanted and self.now.kind == self.wanted.kind)

    @property
    def keeps_content(self) -> bool:
        now, wanted = self.now, self.wanted
        return bool(now and wanted and self.keeps_kind and now._replace(mode=wanted.mode) == wanted)

    @property
    def is_in_place(self) -> bool:
        """Then it goes back in place too, for its hard links and for whoever has it open."""
        return _is_file(self.now) and _is_file(self.wanted) and self.now.inode == self.wanted.inode

    @property
    def is_held(self) -> bool:
        if not _is_file(self.now) or self.keeps_content:
            return False
        return is_held(self.path, read=True, write=self.is_in_place, remove=not self.is_in_place)


def restore(
    record: Record, changes: Iterable[Change], *, undo: bool, is_named: bool = False
) -> tuple[list[str], dict[str, str]]:
    """Returns the paths that it restored, and for each other what stood in the way."""
    steps = _steps(changes, undo)
    if is_named:
        steps = [step if os.path.lexists(step.path) else step._replace(now=None) for step in steps]
    by_path, left = {step.path: step for step in steps}, {}
    for database in databases_among(by_path):
        if obstacle := _join_journals(database, by_path, record, undo, is_named):
            left[database] = obstacle
            for path in (database, *journals_of(database)):
                by_path.pop(path, None)
    steps = [by_path[path] for path in sorted(by_path)]
    run = _Restoration(record, steps)
    run.carry_out()
    done = [step.path for step in steps if step.path not in run.left]
    with suppress(OSError):  # On a full disk, it matters more to say what was done.
        record.mark(done, undone=undo)
    return done, left | run.left


def held_among(changes: Iterable[Change], *, undo: bool) -> str | None:
    """A file that Windows would not let us restore."""
    return next((step.path for step in _steps(changes, undo) if step.is_held), None)


def _steps(changes: Iterable[Change], undo: bool) -> list[_Step]:
    return [
        _Step(each.path, *((each.after, each.before) if undo else (each.before, each.after)))
        for each in sorted(changes)
    ]


def _join_journals(
    database: str, steps: dict[str, _Step], record: Record, undo: bool, is_named: bool
) -> str | None:
    """Makes the steps take the database back whole, or says why they cannot."""
    if is_open(database):
        return OPEN
    parts = [
        steps.get(path, _Step(path, None, None)) for path in (database, *journals_of(database))
    ]
    moved_on = [part for part in parts if not is_as(part.path, part.now, record)]
    # Closing moves the journal into the database, which looks just like a write of the user's.
    if not is_named and any(
        part.path == database or os.path.lexists(part.path) for part in moved_on
    ):
        return CHECKPOINTED
    for part in moved_on:
        now = _present(part.path)
        steps[part.path] = part._replace(now=now)
        if undo:
            record.add([Change(part.path, part.wanted, now)])  # For redo.
    return None


def _present(path: str) -> Version | None:
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return None
    name = content_id(status_of(found))
    return Version(found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino, name)


def is_as(path: str, version: Version | None, record: Record) -> bool:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return version is None
    if version is None or stat.S_IFMT(found.st_mode) != version.kind:
        return False
    if version.kind != stat.S_IFREG:
        return version.kind == stat.S_IFDIR or os.readlink(path) == version.content
    if _holds(path, version):
        return True
    stored = record.content(version)  # It may have been saved again unchanged.
    return _holds(stored, version) and filecmp.cmp(stored, path, shallow=False)


class Contents:
    """Finds a version's bytes: in the record, or in the project, where a moved file has them."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.places: dict[str, list[str]] = {}
        for change in record.read().values():
            for version in filter(_is_file, (change.before, change.after)):
                self.places.setdefault(version.content, []).append(change.path)

    def find(self, version: Version) -> str | None:
        places = [self._record.content(version), *self.places.get(version.content, ())]
        return next((path for path in places if _holds(path, version)), None)


class _Restoration:
    def __init__(self, record: Record, steps: list[_Step]) -> None:
        self._record, self._steps, self._contents = record, steps, Contents(record)
        self._placed: dict[str, str] = {}
        self._leaving = {step.path for step in steps if step.now and not step.keeps_kind}
        self.left: dict[str, str] = {}

    def carry_out(self) -> None:
        self._each(self._open_folder, self._steps)
        self._each(self._check, self._steps)
        self._spare_last_copies()
        self._each(self._keep, self._steps)  # All first, since two files may have swapped names.
        self._each(self._remove, self._steps[::-1])
        self._each(self._place, self._steps)
        for path in self._placed:
            self._drop_link(path)
        self._each(self._set_mode, self._steps[::-1])

    def _each(self, action: Callable[[_Step], str | None], steps: list[_Step]) -> None:
        for step in steps:
            if step.path not in self.left:
                try:
                    obstacle = action(step)
                except OSError as error:
                    obstacle = f"which cannot be written ({error.strerror})"
                if obstacle:
                    self.left[step.path] = obstacle

    def _open_folder(self, step: _Step) -> None:
        if step.now and step.now.kind == stat.S_IFDIR and ~step.now.mode & stat.S_IRWXU:
            with suppress(FileNotFoundError):
                os.chmod(step.path, step.now.mode | stat.S_IRWXU)

    def _check(self, step: _Step) -> str | None:
        if not (is_as(step.path, step.now, self._record) or self._is_old_name(step)):
            return CHANGED if os.path.lexists(step.path) else "which has been removed since"
        if step.is_held:
            return HELD
        if _is_file(step.wanted) and not (step.keeps_content or self._contents.find(step.wanted)):
            return "of which there is no copy"
        return None

    def _is_old_name(self, step: _Step) -> bool:
        """After a change of case, or a move that left a link, it leads to what will be removed."""
        return not step.now and real_entry(step.path) in self._leaving

    def _spare_last_copies(self) -> None:
        """A new file may be an old one, moved. It stays unless the old one comes back."""
        stuck = {
            step.wanted.size
            for step in self._steps
            if step.path in self.left and step.wanted and step.wanted.size and not step.now
        }
        for step in self._steps:
            if _is_file(step.now) and step.now.size in stuck and not step.wanted:
                self.left.setdefault(step.path, "which may be the only copy of a file that moved")

    def _keep(self, step: _Step) -> None:
        if not _is_file(step.now) or step.keeps_content:
            return
        if not _holds(stored := self._record.content(step.now), step.now):
            if step.is_in_place or os.lstat(step.path).st_nlink > 1:
                copy(step.path, stored)
            else:
                link_or_copy(step.path, stored)

    def _remove(self, step: _Step) -> str | None:
        if step.now and not step.keeps_kind:
            if step.now.kind != stat.S_IFDIR:
                make_removable(step.path)
                os.unlink(step.path)
                return None
            shutil.rmtree(os.path.join(step.path, "__pycache__"), ignore_errors=True)
            if os.listdir(step.path):
                return "which is not empty"
            os.rmdir(step.path)
        return None

    def _place(self, step: _Step) -> str | None:
        path, wanted = step.path, step.wanted
        if wanted is None or step.keeps_content:
            return None
        if folded(real_path(folder := os.path.dirname(path))) != folded(folder):
            return "whose folder is now a link"
        if not step.keeps_kind and os.path.lexists(path):
            return CHANGED
        os.makedirs(folder, exist_ok=True)
        if wanted.kind == stat.S_IFDIR:
            os.mkdir(path)
        elif wanted.kind == stat.S_IFLNK:
            with drafted(path) as draft:
                os.symlink(wanted.content, draft)
        elif not (source := self._contents.find(wanted)):
            return "of which there is no copy"
        elif step.is_in_place:
            _overwrite(source, path, wanted)
        else:
            self._replace(source, path, wanted)
        return None

    def _replace(self, source: str, path: str, wanted: Version) -> None:
        stored = self._record.content(wanted)
        if twin := self._placed.get(stored):  # They were hard links to one file.
            link_or_copy(twin, path)
        elif source == stored and wanted.size > SMALL and os.stat(stored).st_nlink == 1:
            link_or_copy(stored, path)  # A move, which takes no room and no time.
        else:
            copy(source, path)
        self._placed[stored] = path

    def _drop_link(self, stored: str) -> None:
        """Or the user's next change to the file would change our copy too."""
        with suppress(OSError):
            if os.path.samefile(stored, self._placed[stored]):
                os.unlink(stored)

    def _set_mode(self, step: _Step) -> None:
        wanted = step.wanted
        if wanted and wanted.kind != stat.S_IFLNK and os.lstat(step.path).st_mode != wanted.mode:
            os.chmod(step.path, wanted.mode)


def _overwrite(source: str, path: str, wanted: Version) -> None:
    check_room(wanted.size - os.path.getsize(path), os.path.dirname(path))
    if not os.access(path, os.W_OK):
        os.chmod(path, stat.S_IRUSR | stat.S_IWUSR)
    # Not emptied first: a process that has it mapped would crash on reading past its end.
    with open(source, "rb") as old, open(path, "r+b") as file:
        if wanted.size < os.path.getsize(path):
            file.truncate(wanted.size)  # First, since Windows refuses this for a mapped file.
        shutil.copyfileobj(old, file, SMALL)
        file.flush()
        os.fsync(file.fileno())
    with suppress(PermissionError):  # Only its owner may.
        os.utime(path, ns=(wanted.mtime_ns, wanted.mtime_ns))


def _holds(path: str, version: Version) -> bool:
    try:
        found = os.lstat(path)
    except OSError:
        return False
    return (found.st_size, found.st_mtime_ns) == (version.size, version.mtime_ns)


def _is_file(version: Version | None) -> TypeGuard[Version]:
    return version is not None and version.kind == stat.S_IFREG
