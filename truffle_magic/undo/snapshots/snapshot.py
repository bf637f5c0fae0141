"""One turn's snapshot: it compares the files with how they were, and records the agent's part."""

import filecmp
import os
import stat
import sys
import time
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import PurePath
from typing import Literal, NamedTuple

from truffle_magic.core.filesystem import is_held, real_entry
from truffle_magic.undo.snapshots.backup import SMALL, Backup
from truffle_magic.undo.snapshots.copying import check_room, copy, link_or_copy
from truffle_magic.undo.snapshots.databases import database_of, journals_of
from truffle_magic.undo.snapshots.protection import Pattern, Protection, expand
from truffle_magic.undo.snapshots.restore import restore
from truffle_magic.undo.snapshots.scan import (
    CTIME,
    INODE,
    MODE,
    MTIME,
    REPOSITORY,
    SIZE,
    Scanner,
    Status,
    TooManyFiles,
    Tree,
    content_id,
    is_within,
    status_of,
)
from truffle_magic.undo.snapshots.store import Change, Record, Version
from truffle_magic.undo.snapshots.writers import COUNTS_EVERY_WRITE, SECOND, Writers, file_clock

Blame = Literal["agent", "unknown", "other"]

_MAX_FILES_ELSEWHERE = 20_000
"""In a repository's own folder, or in a folder outside the project."""
_MAX_KEPT_RESULTS = 100
_CLOCK_SKEW = 2 * SECOND  # A network share stamps a file by its own clock, when the data arrives.


class Options(NamedTuple):
    kernel: int
    project: str
    record: str
    store: str
    protect: list[str]
    protect_patterns: list[Pattern]
    skipped: list[str]
    notebook: str
    """The page saves it whenever it likes."""
    max_files: int
    is_too_large: bool
    """An earlier turn has found more files than that."""
    max_bytes: int
    bystanders: list[int]
    claimed: list[int]
    """The agent's trees that are older than the snapshot."""


class Facts(NamedTuple):
    """What the kernel knows of paths. One that ends in a separator stands for all below it too."""

    wrote: Set[str] = frozenset()
    """By the agent."""
    doubted: Set[str] = frozenset()
    """By a thread in the kernel that the agent did not start, though it may have given it work."""
    ignored: Set[str] = frozenset()


class Snapshot:
    def __init__(self, options: Options, record: Record, backup: Backup, writers: Writers) -> None:
        self._options, self._record, self._backup, self._writers = options, record, backup, writers
        self._scanner = Scanner(options.skipped, options.max_files)
        self._protection = Protection(options.protect, options.protect_patterns)
        self._unexpanded = options.protect_patterns
        self._roots: list[str] = []
        self._named: set[str] = set()
        self._tree: Tree = {}
        self._repositories: dict[str, Tree] = {}
        self._unheld: Tree = {}
        self._origins: dict[Status, Status] = {}
        """For a file that was moved or given another mode, the status under which it is held."""
        self._unsaved: dict[Change, Status | None] = {}
        """Each with the status under which its earlier content is held."""
        self._open_writes: dict[int, list[str]] = {}
        self._scanned = file_clock()
        self._calls: list[bool] = []
        """Those since the latest scan. True for one whose writes we may be unable to see."""
        self._open_calls: dict[int, bool] = {}
        self._is_first, self._had_processes = True, False
        self._folders: set[str] = set()
        self._changed: set[str] = set()
        self.is_too_large = options.is_too_large
        self.put_back: list[str] = []
        self.not_put_back: dict[str, str] = {}

    @property
    def current(self) -> Iterable[Status]:
        for tree in (self._tree, *self._repositories.values()):
            yield from tree.values()

    @property
    def file_count(self) -> int:
        return len(self._tree)

    @property
    def is_stale(self) -> bool:
        """Whether the agent may have changed something since the latest scan."""
        return bool(self._calls) or self._had_processes

    def expand_globs(self) -> list[str]:
        """Once a turn, for the matches that lie behind a link or outside the project."""
        patterns, self._unexpanded = self._unexpanded, []
        matches = [path for pattern in patterns for path in expand(pattern)]
        self._protection.add(matches)
        return matches

    def begin(
        self, call: int, paths: list[str], folders: list[str], *, whole: bool, in_kernel: bool
    ) -> str:
        """Gets ready for a call that may change `paths`, or the `whole` project and `folders`.

        Returns why some file could not be restored afterwards, if that is so.
        """
        problem = ""
        if whole:
            self._sync_open_files()
            if self._is_first:
                problem = self._cover_project()
            else:
                self.compare()
            self._is_first = False
        self._cover(paths)
        self._cover_folders(folders)
        problem = self._hold() or problem
        if whole:
            self._open_calls[call] = in_kernel or not COUNTS_EVERY_WRITE
            self._calls.append(self._open_calls[call])
        else:
            self._open_writes[call] = paths
        return problem

    def cancel(self, call: int) -> None:
        self._open_writes.pop(call, None)
        self._open_calls.pop(call, None)
        self._calls = list(self._open_calls.values())

    def end(self, call: int, wrote: list[str], doubted: list[str]) -> list[Change]:
        if (paths := self._open_writes.pop(call, None)) is not None:
            stored = {*paths, *map(real_entry, paths)}  # A Mac may spell a new name its own way.
            return self._look_at(stored, Facts(wrote=stored))
        self._open_calls.pop(call, None)
        self._sync_open_files()
        return self.compare(Facts(set(wrote), set(doubted)))

    def compare(self, facts: Facts = Facts()) -> list[Change]:  # noqa: B008 (it is frozen)
        self._had_processes = self._writers.agent_lives
        began, old = file_clock(), self._tree
        self._scanner.max_files = sys.maxsize
        new = self._scan()
        differences: dict[str, Status | None] = {}
        if new != old:
            differences = {path: now for path, now in new.items() if old.get(path) != now}
            differences |= dict.fromkeys(filter(_is_gone, old.keys() - new.keys()))
        for folder in list(filter(_is_gone, self._repositories)):
            old |= (files := self._repositories.pop(folder))
            differences |= dict.fromkeys(files)
        wrote = set(facts.wrote).union(*self._open_writes.values())
        changes = self._note(differences, facts._replace(wrote=wrote))
        self._scanned, self._calls = began, list(self._open_calls.values())
        return changes

    def save(self) -> None:
        """Moves the earlier content of what has changed into the record."""
        held, self._unsaved = self._unsaved, {}
        changes = list(held)
        moved = {change.after.content for change in changes if change.after}
        earlier = {
            status: change.before
            for change, status in held.items()
            if status and change.before and change.before.kind == stat.S_IFREG
        }
        self._backup.save(status for status, old in earlier.items() if old.content not in moved)
        for status, version in earlier.items():
            with suppress(OSError):
                link_or_copy(self._backup.path_of(status), self._record.content(version))
        # For `diff`, and to tell whether a file that was saved again is still the same.
        for change in changes[:_MAX_KEPT_RESULTS]:
            new = change.after
            if new and new.kind == stat.S_IFREG and new.size <= SMALL and change.sure:
                with suppress(OSError):
                    if not os.path.exists(self._record.content(new)):
                        copy(change.path, self._record.content(new))
        self._put_back_protected(changes)

    def _put_back_protected(self, changes: list[Change]) -> None:
        if not self._options.protect:
            return
        covering = self._protection.covering
        broken = [
            c for c in changes if c.sure and (covering(c.path) or covering(database_of(c.path)))
        ]
        if broken:
            # The folders that held them come back too, but go unnamed.
            above = {str(folder) for c in broken for folder in PurePath(c.path).parents}
            broken += [c for c in changes if not c.after and c.path in above]
            done, left = restore(self._record, set(broken), undo=True)
            self.put_back += [path for path in done if path not in above or covering(path)]
            self.not_put_back |= left
            self._look_at(done, Facts(ignored=set(done)))

    def _look_at(self, paths: Iterable[str], facts: Facts) -> list[Change]:
        return self._note({path: self._scanner.status(path) for path in paths}, facts)

    def _cover_project(self) -> str:
        options = self._options
        self._roots = [options.project]
        self._roots += [p for p in self._protection.paths if not is_within(p, options.project)]
        self._scanned = file_clock()
        self._look_at(self._named, Facts())
        try:
            found = {} if self.is_too_large else self._scan()
        except TooManyFiles:
            self.is_too_large = True
        if self.is_too_large:
            self._roots = []
            return f"it has over {options.max_files:,} files (Truffle.max_snapshot_files)"
        self._tree = found
        self._unheld |= found
        for folder in self._scanner.skipped:
            if os.path.basename(folder) == REPOSITORY and os.path.isdir(folder):
                with suppress(TooManyFiles):
                    files = Scanner((), _MAX_FILES_ELSEWHERE).walk(folder)
                    self._repositories[folder] = {folder: (os.stat(folder).st_mode, 0, 0, 0, 0)}
                    self._repositories[folder] |= files
                    self._unheld |= files
        return ""

    def _cover(self, paths: list[str]) -> None:
        paths = paths + [
            each for path in paths if os.path.isfile(path) for each in journals_of(path)
        ]
        if known := {path for path in paths if path in self._tree or path in self._named}:
            self._look_at(known, Facts())
        for path in set(paths) - known:
            if status := self._scanner.status(path):
                self._tree[path] = self._unheld[path] = status
        self._named.update(paths)

    def _cover_folders(self, folders: list[str]) -> None:
        """A large one is left out, but for the files in it that a call names."""
        self._scanner.max_files = _MAX_FILES_ELSEWHERE
        for folder in set(folders) - self._folders:
            self._folders.add(folder)
            with suppress(TooManyFiles):
                found = {p: s for p, s in self._scanner.walk(folder).items() if p not in self._tree}
                self._tree |= found
                self._unheld |= found
                self._roots.append(folder)
                self._cover([folder])

    def _scan(self) -> Tree:
        tree = self._scanner.walk(self._roots[0]) if self._roots else {}
        for root in self._roots[1:]:
            tree |= self._scanner.walk(root)
        for path in (*self._roots, *self._named):
            if status := self._scanner.status(path):
                tree[path] = status
        return tree

    def _hold(self) -> str:
        files = {path: s for path, s in self._unheld.items() if stat.S_ISREG(s[MODE])}
        if self._origins:
            files = {path: self._origins.get(status, status) for path, status in files.items()}
        self._unheld = {}
        if not files:
            return ""
        missed, leased = self._backup.hold(files)
        # A change within the same tick of the clock would leave a file's status as it is.
        newest = max(status[CTIME] for status in files.values())
        while 0 <= newest - file_clock() < SECOND // 50:
            time.sleep(0.001)
        missed = {path: status for path, status in missed.items() if path in self._tree}
        if held := [path for path in missed if is_held(path, read=True)]:
            return f"a program has {os.path.basename(held[0])!r} open, and lets nothing copy it"
        if missed:
            largest = max(missed, key=lambda path: missed[path][SIZE])
            size = sum(status[SIZE] for status in missed.values())
            return (
                f"{size:,} bytes, as in {os.path.basename(largest)!r}, would have to be copied "
                "first, which is more than the disk or Truffle.max_snapshot_bytes allows"
            )
        store = self._options.store
        # On the store's own disk, each removed file makes room for the next one's copy.
        is_near = os.stat(store).st_dev == os.stat(self._options.project).st_dev
        try:
            check_room(max(leased, default=0) if is_near else sum(leased), store)
        except OSError:
            return f"the disk that holds {store} has too little room for a copy of its large files"
        return ""

    def _sync_open_files(self) -> None:
        """A write to a mapped page stamps its file only if the page was saved meanwhile."""
        for path in self._writers.kernels_files():
            if path in self._tree or is_within(path, self._options.project):
                with suppress(OSError), open(path, "rb", 0) as file:
                    os.fsync(file.fileno())

    def _note(self, found: dict[str, Status | None], facts: Facts) -> list[Change]:
        differences = {
            path: (self._tree.get(path), now)
            for path, now in sorted(found.items())
            if self._tree.get(path) != now
        }
        self._writers.sample()
        others_have_run = self._writers.others_have_run()
        self._follow_moves(differences)
        changes, times = [], dict[str, int]()
        for path, (old, new) in differences.items():
            before, after = self._version(old), self._version(new)
            if before == after:
                blame: Blame = "other"  # Only its count of links or its owner has changed.
            elif _is_among(path, facts.wrote):
                blame = "agent"
            elif path in facts.ignored or (new and _is_save_of(path, self._options.notebook)):
                blame = "other"
            elif _is_among(path, facts.doubted):
                blame = "unknown"
            else:
                blame = self._blame(path, old, new, times, others_have_run)
            if blame != "other":
                changes.append(Change(path, before, after, sure=blame == "agent"))
                self._unsaved[changes[-1]] = old and self._origins.get(old, old)
            self._enter(path, old, new, blame)
        self._changed.update(change.path for change in changes)
        changes += self._rest_of_databases(changes)
        self._record.add(changes)
        return changes

    def _rest_of_databases(self, changes: list[Change]) -> list[Change]:
        """A change to a journal changes its database, whose own file may be written later."""
        rest = []
        for change in changes:
            if (database := database_of(change.path)) not in self._tree:
                continue
            for path in (database, *journals_of(database)):
                status = None if path in self._changed else self._tree.get(path)
                if status and stat.S_ISREG(status[MODE]) and (before := self._version(status)):
                    after = before._replace(content=f"{before.content}-journal")
                    rest.append(Change(path, before, after, change.sure))
                    self._unsaved[rest[-1]] = self._origins.get(status, status)
                    self._changed.add(path)
        return rest

    def _enter(self, path: str, old: Status | None, new: Status | None, blame: Blame) -> None:
        was_held = self._unheld.pop(path, None) is None
        if new is None:
            del self._tree[path]
            return
        self._tree[path] = new
        is_growing = old and blame != "agent" and old[INODE] == new[INODE] and old[SIZE] < new[SIZE]
        if new in self._origins and was_held:
            return
        # Undo goes back to the turn's start, so the agent's own versions need no backup.
        if blame != "agent":
            self._unheld[path] = new
        if is_growing and new[SIZE] > 16 * SMALL and self._writers.is_open_elsewhere(path):
            self._unheld.pop(path, None)  # A job's output, which each call would copy anew.

    def _follow_moves(self, differences: dict[str, tuple[Status | None, Status | None]]) -> None:
        olds = {_identity(old): old for old, _ in differences.values() if old}
        for path, (_, new) in differences.items():
            if new and stat.S_ISREG(new[MODE]) and (old := olds.get(_identity(new))):
                origin = self._origins.get(old, old)
                # A write would have broken its lease, and so left a copy.
                copied = self._backup.path_of(origin)
                with suppress(OSError):
                    if not os.path.exists(copied) or filecmp.cmp(copied, path, shallow=False):
                        self._origins[new] = origin

    def _version(self, status: Status | None) -> Version | None:
        if status is None:
            return None
        content = self._scanner.targets.get(status, "")
        if stat.S_ISREG(status[MODE]):
            content = content_id(self._origins.get(status, status))
        return Version(status[MODE], status[SIZE], status[MTIME], status[INODE], content)

    def _blame(
        self,
        path: str,
        old: Status | None,
        new: Status | None,
        times: dict[str, int],
        others_have_run: bool,
    ) -> Blame:
        writers, when = self._writers, self._time_of(path, times)
        is_file = new is not None and stat.S_ISREG(new[MODE])
        has_new_bytes = bool(is_file and new and new[SIZE] and new not in self._origins)
        moments = [when, new[MTIME]] if new and has_new_bytes else [when]
        # Some file systems keep whole seconds.
        spans = [(at, at + (SECOND if at % SECOND == 0 else 0)) for at in moments]
        by_others = any(writers.others_wrote.meets(*span) for span in spans)
        if not has_new_bytes:
            if not (self._calls or writers.agent_lived.meets(*spans[0])):
                return "other"
            if old and not new and stat.S_ISREG(old[MODE]) and old[MTIME] < writers.others_since:
                return "agent"  # Jobs remove files that they made, such as old checkpoints.
            is_new_and_empty = is_file and new and not new[SIZE] and not old
            return "unknown" if by_others or (is_new_and_empty and others_have_run) else "agent"
        agents = (
            [writers.agent_wrote, writers.kernel_wrote] if self._calls else [writers.agent_wrote]
        )
        by_agent = any(each.meets(*span) for each in agents for span in spans)
        if by_others:
            return "unknown" if by_agent or (old and self._calls) else "other"
        if self._calls and not path.endswith(".ipynb"):  # An editor saves those unasked.
            near = any(each.meets(when - _CLOCK_SKEW, when + _CLOCK_SKEW) for each in agents)
            unseen = any(self._calls) and is_within(path, self._options.project)
            return "agent" if near or unseen else "unknown"
        if by_agent:
            return "agent"
        may_have = self._calls or writers.agent_wrote.meets(self._scanned, sys.maxsize)
        return "unknown" if may_have else "other"

    def _time_of(self, path: str, times: dict[str, int]) -> int:
        """A file that was removed, or moved with its folder, takes the time of that folder."""
        if path not in times:
            times[path] = 0
            with suppress(OSError):
                times[path] = status_of(os.lstat(path))[CTIME]
            parent = os.path.dirname(path)
            may_ask = parent != path and (not times[path] or parent in self._tree)
            if times[path] < self._scanned and may_ask:
                times[path] = max(times[path], self._time_of(parent, times))
        return times[path]


def _identity(status: Status) -> tuple[int, int, int]:
    return status[INODE], status[SIZE], status[MTIME]


def _is_gone(path: str) -> bool:
    """Not merely hidden, as by its folder's mode. Its old name may still lead to it."""
    try:
        mode = os.lstat(path).st_mode
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    is_covered = stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)
    return not is_covered or real_entry(path) != path


def _is_among(path: str, paths: Set[str]) -> bool:
    if not paths or path in paths:
        return bool(paths)
    while (parent := os.path.dirname(path)) != path:
        if os.path.join(path, "") in paths:
            return True
        path = parent
    return False


def _is_save_of(path: str, notebook: str) -> bool:
    """Jupyter keeps the old file under this other name while it saves."""
    return path == notebook or os.path.basename(path).startswith(".~")
