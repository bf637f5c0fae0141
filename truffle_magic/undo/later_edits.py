"""The files that a recorded turn wrote, so that its replay overwrites no later edit.

A recording holds each file's versions as hashes: the one that the turn found, and then each that it
wrote. A file that holds none of them, nor what a replay here computed in their place, was edited.
"""

import functools
import hashlib
import os
import stat
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.filesystem import real_path, real_working_folder
from truffle_magic.core.limits import MB
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import AnyTool, Call, Intent, Tool
from truffle_magic.files.change import settle
from truffle_magic.files.paths import locate
from truffle_magic.process.folders import data_folder
from truffle_magic.tools.edit import edit
from truffle_magic.tools.write import write
from truffle_magic.undo.files import Files
from truffle_magic.undo.first_use import FirstUses
from truffle_magic.undo.snapshots.databases import database_of, databases_among
from truffle_magic.undo.snapshots.restore import Contents
from truffle_magic.undo.snapshots.store import Change

_MAX_FILES = 200
_MAX_BYTES = 16 * MB
_MAX_BYTES_AT_ONCE = 64 * MB
_NOT_BY_HAND = frozenset({".git", "__pycache__", ".ipynb_checkpoints"})
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
_ABSENT, _UNKNOWN = "", "?"
_IN_DOUBT = (
    "The turn changes {0} in place, and that is neither as the turn found it nor as it left it, so "
    "it may have the change already. It stays as it is. To work on it, record the turn again."
)

Versions = Mapping[str, Sequence[str]]
"""By path from the folder that the turn began in."""


class WrittenFiles:
    """Notes the versions while a turn is recorded."""

    def __init__(self, run: Run, files: Files) -> None:
        self._files, self._guard, self._folder = files, run.guard, real_working_folder()
        self._versions: dict[str, list[str]] = {}
        self._noted: dict[str, Change] = {}
        run.guard = self._watching

    def versions(self) -> dict[str, list[str]]:
        return {_name(path, self._folder): each for path, each in self._versions.items()}

    @asynccontextmanager
    async def _watching(self, intent: Intent, call: Call) -> AsyncIterator[None]:
        # Those tools name their file, so it is known even where no snapshot is taken.
        named = {intent.path: await off_loop(lambda: _version(intent.path))} if intent.path else {}
        async with self._guard(intent, call):
            yield
        await settle(lambda: self._note(named))

    def _note(self, found: dict[str, str]) -> None:
        if record := self._files.record:
            changes, contents = record.read(), Contents(record)
            fresh = [
                path
                for path, change in changes.items()
                if change.sure and change != self._noted.get(path) and _is_of_a_file(change)
            ]
            for path in _editable([*fresh, *(self._noted.keys() - changes.keys())]):
                before = changes[path].before if path in changes else None
                copy = contents.find(before) if before else None
                found.setdefault(path, _version(copy) if copy else _UNKNOWN if before else _ABSENT)
            self._noted = changes
        for path, before_call in found.items():
            now = _version(path)
            if now != _UNKNOWN and (path in self._versions or len(self._versions) < _MAX_FILES):
                self._versions.setdefault(path, [before_call]).append(now)
                _note_stand_in(path, now, now)


@dataclass(frozen=True)
class _Edit:
    data: bytes
    status: os.stat_result


class LaterEdits:
    """Keeps them while a turn is replayed. `others` are those of all the recording's turns."""

    def __init__(
        self,
        own: Versions,
        others: Sequence[Versions],
        uses: FirstUses,
        run: Run,
        files: Files,
        emit: Emit,
    ) -> None:
        self._files, self._guard, self._emit = files, run.guard, emit
        self._folder = real_working_folder()
        self._own, self._others, self._uses = own, others, uses
        self._signal = run.signal
        self._names = {real_path(os.path.join(self._folder, name)): name for name in own}
        self._edited: set[str] = set()
        self._done: set[str] = set()
        """The files that already are as this turn, or a later one, left them."""
        self._has_run_here: set[str] = set()
        self._kept: set[str] = set()
        self.changed_twice: list[str] = []
        """Those of `_done` that a call changed further, and that were put back."""
        self._said: set[str] = set()
        run.guard = self._watching
        run.tools = {
            name: self._sparing(tool) if tool in (write, edit) else tool
            for name, tool in run.tools.items()
        }

    def look(self) -> None:
        """Blocks. Call it before the first call."""
        for path, name in self._names.items():
            versions, now = self._own[name], _version(path)
            if not versions or now in (_ABSENT, _UNKNOWN):
                continue
            if _stand_ins(path, versions[-1]):
                self._has_run_here.add(path)
            if now == versions[0] or now in _stand_ins(path, versions[0]):
                continue
            later = self._versions_from(name, versions[-1])
            if now in later or any(now in _stand_ins(path, each) for each in later):
                self._done.add(path)
            elif now not in versions:
                self._edited.add(path)

    def _versions_from(self, name: str, last: str) -> set[str]:
        """Only through unbroken steps: what a turn made of an edit still holds that edit."""
        reached, steps = {last}, [each[name] for each in self._others if each.get(name)]
        while more := {v for each in steps if each[0] in reached for v in each} - reached:
            reached |= more
        return reached

    def _sparing(self, tool: AnyTool) -> AnyTool:
        @functools.wraps(tool.function)
        async def spare(path: str, **arguments: Any) -> Any:
            real = await off_loop(lambda: real_path(locate(path)))
            if real in self._edited:
                self._keep(real)
                return Result(f"Left {path} as it is, since it has been edited.", skipped=True)
            if tool is edit and real in self._done:
                return Result(f"{path} already has this change.", skipped=True)
            return await tool.function(path, **arguments)

        return Tool(spare, tool.traits)

    @asynccontextmanager
    async def _watching(self, intent: Intent, call: Call) -> AsyncIterator[None]:
        """Nothing tells what code will write, so it runs, and an edit is then put back."""
        async with self._guard(intent, call):
            self._uses.note_code(intent.text)
            stamps, edits = await off_loop(self._before_call)
            put_back: list[str] = []
            replaced: list[str] = []
            try:
                yield
            finally:
                await settle(lambda: self._after_call(stamps, edits, put_back, replaced))
                for path in put_back:
                    self._keep(path)
                for path in replaced:
                    self._say(
                        path,
                        "The replay wrote {0} afresh, which had changed since the recording. "
                        "To have it back as it was, run %truffle undo {0}",
                    )
        for path in put_back:
            call.notes.append(f"{self._names[path]} was put back as it was before this call.")
            call.seen.note(path, at=0)
        if put_back and self._files.record:
            with suppress(OSError):
                self._files.record.mark(put_back, undone=True)

    def _before_call(self) -> tuple[dict[str, object], dict[str, _Edit]]:
        edits = {}
        for path in [*self._edited, *_within_budget(self._done)]:
            with suppress(OSError):
                edits[path] = _Edit(Path(path).read_bytes(), os.stat(path))
        return {path: _stamp(path) for path in self._names}, edits

    def _after_call(
        self,
        stamps: dict[str, object],
        edits: dict[str, _Edit],
        put_back: list[str],
        replaced: list[str],
    ) -> None:
        for path, name in self._names.items():
            versions = self._own[name]
            if not versions or _stamp(path) == stamps[path]:
                continue
            now = _version(path)
            if path in self._done:
                edit = edits.get(path)
                if edit and self._is_second_change(path, edit, now) and _put_back(path, edit):
                    put_back.append(path)
                    continue
                if now != versions[-1]:
                    self._done.discard(path)
            if path not in self._edited:
                _note_stand_in(path, versions[-1], now)
            elif path not in edits:
                continue
            elif now == _hash(edits[path].data):
                if versions[0] == _ABSENT:  # It was no edit, but the result for today's data.
                    _note_stand_in(path, versions[-1], now)
                    self._edited.discard(path)
            elif self._must_stay(path, versions, now) and _put_back(path, edits[path]):
                put_back.append(path)
            elif self._builds_on(path, edits[path]) and _put_back(path, edits[path]):
                put_back.append(path)
                self._signal.abort(TruffleError(_IN_DOUBT.format(one_line(name, 200))))
            else:
                replaced.append(path)
                if versions[0] == _ABSENT or self._uses.is_output(path):
                    _note_stand_in(path, versions[-1], now)
                    self._edited.discard(path)

    def _builds_on(self, path: str, before: _Edit) -> bool:
        """Whether the turn changes the file in place, and no cell above has made it anew."""
        made_it = self._own[self._names[path]][0] == _ABSENT
        return not (made_it or self._uses.is_fresh(before.status) or self._uses.is_output(path))

    def _is_second_change(self, path: str, before: _Edit, now: str) -> bool:
        """As when code scales a column of the file that it read, or appends its lines again.

        A file that the turn made is otherwise its output, which today's data may change.
        """
        name = self._names[path]
        if now in (_ABSENT, _UNKNOWN, _hash(before.data), *self._own[name][1:]):
            return False
        if self._builds_on(path, before) or name in self.changed_twice:
            return True
        if self._uses.is_output(path):
            return False
        data = Path(path).read_bytes()
        return data.startswith(before.data) and data[len(before.data) :] in before.data

    def _must_stay(self, path: str, versions: Sequence[str], now: str) -> bool:
        """Otherwise the call has computed something new, and what it replaced may be no edit.

        It may be a colleague's result for other data, or the input that a cell above has made.
        """
        was_made_here = versions[0] == _ABSENT and path in self._has_run_here
        return now in versions[1:] or was_made_here or path in self._kept

    def _keep(self, path: str) -> None:
        if path in self._done:
            if self._names[path] not in self.changed_twice:
                self.changed_twice.append(self._names[path])
            self._say(path, "Kept {0} as it is, since it has this turn's change already.")
            return
        self._kept.add(path)
        made_it = self._own[self._names[path]][0] == _ABSENT
        way_out = " To have the turn write it again, delete it first." if made_it else ""
        self._say(path, "Kept {0} as it is, since it was edited after the recording." + way_out)

    def _say(self, path: str, template: str) -> None:
        line = template.format(one_line(self._names[path], 200))
        if line not in self._said:
            self._said.add(line)
            self._emit(Notice(line))


def versions_now(paths: Iterable[str]) -> dict[str, str]:
    """Of as many as can be read quickly. Blocks."""
    versions = {path: _version(path) for path in _within_budget(_editable(paths))}
    return {path: version for path, version in versions.items() if version != _UNKNOWN}


def _within_budget(paths: Iterable[str]) -> Iterator[str]:
    room = _MAX_BYTES_AT_ONCE
    for path in sorted(paths):
        with suppress(OSError):
            if (size := os.path.getsize(path)) <= min(room, _MAX_BYTES):
                room -= size
                yield path


def _name(path: str, folder: str) -> str:
    with suppress(ValueError):  # On another drive.
        path = os.path.relpath(path, folder or os.sep)
    return PurePath(path).as_posix()


def _is_of_a_file(change: Change) -> bool:
    return all(each.kind == stat.S_IFREG for each in (change.before, change.after) if each)


def _editable(paths: Iterable[str]) -> list[str]:
    """The topmost first. No database: to open one here would release the kernel's locks on it."""
    paths = [path for path in paths if _NOT_BY_HAND.isdisjoint(path.split(os.sep))]
    paths = sorted(paths, key=lambda path: (path.count(os.sep), path))[:_MAX_FILES]
    databases = databases_among(paths)
    return [
        path
        for path in paths
        if database_of(path) == path and path not in databases and not path.endswith(_DATABASES)
    ]


def _hash(data: bytes) -> str:
    """Git may check a file out with other line ends."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _version(path: str) -> str:
    try:
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_BYTES:
            return _hash(Path(path).read_bytes())
    except FileNotFoundError:
        return _ABSENT
    except OSError:
        pass
    return _UNKNOWN


def _stamp(path: str) -> object:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _put_back(path: str, edit: _Edit) -> bool:
    """In place, for whoever has the file open."""
    try:
        if os.path.islink(path):
            os.unlink(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).write_bytes(edit.data)
    except OSError:
        return False
    with suppress(PermissionError):  # Only its owner may.
        os.chmod(path, stat.S_IMODE(edit.status.st_mode))
        os.utime(path, ns=(edit.status.st_atime_ns, edit.status.st_mtime_ns))
    return True


def _stand_ins_file(path: str, recorded: str) -> Path:
    return Path(data_folder("replayed"), _hash(os.fsencode(path) + ascii(recorded).encode()))


def _stand_ins(path: str, recorded: str) -> list[str]:
    """What runs on this machine have written in place of a recorded version."""
    try:
        return _stand_ins_file(path, recorded).read_text("ascii", "replace").split()
    except OSError:
        return []


def _note_stand_in(path: str, recorded: str, written: str) -> None:
    if written not in (_ABSENT, _UNKNOWN, *_stand_ins(path, recorded)):
        file = _stand_ins_file(path, recorded)
        with suppress(OSError):
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with file.open("a") as opened:
                opened.write(f"{written}\n")
