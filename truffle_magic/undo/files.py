"""The files that one turn changed, and the way back."""

import hashlib
import os
import threading
from dataclasses import dataclass
from functools import partial

from truffle_magic.core.tool import FileChange
from truffle_magic.files.atomic import replace_content
from truffle_magic.undo.outcome import Outcome, listed


@dataclass
class _Rewrite:
    name: str
    before: bytes | None
    after_digest: bytes | None
    """None if there is to be no file."""
    restorable: bool = True


class Files:
    """A file that was undone leaves `summary` and `knows`. The inverse brings it back to both, so
    that `undo` can take it again, alone or with the rest.
    """

    def __init__(self) -> None:
        self._rewrites: dict[str, _Rewrite] = {}
        self._lock = threading.Lock()

    @property
    def is_open(self) -> bool:
        """Whether more changes may come, though the turn has ended."""
        return False

    def note(self, change: FileChange) -> None:
        digest = _digest(change.after)
        first = _Rewrite(_shown_path(change.path), change.before, digest, change.restorable)
        with self._lock:
            self._rewrites.setdefault(change.path, first).after_digest = digest

    def summary(self) -> list[str]:
        names = [rewrite.name for rewrite in self._rewrites.values()]
        return [f"wrote {listed(names)}"] if names else []

    def knows(self, name: str) -> bool:
        return bool(self._paths(name))

    def undo(self, name: str | None) -> Outcome:
        outcome, back = _restore({path: self._rewrites.pop(path) for path in self._paths(name)})
        if back:
            outcome.inverse = partial(self._redo, back, name)
        return outcome

    def _redo(self, rewrites: dict[str, _Rewrite], name: str | None) -> Outcome:
        outcome, back = _restore(rewrites)
        if back:
            self._rewrites |= back
            outcome.inverse = partial(self.undo, name)
        return outcome

    def _paths(self, name: str | None) -> list[str]:
        return [
            path
            for path, rewrite in self._rewrites.items()
            if name is None or name == rewrite.name or _shown_path(path) == os.path.normpath(name)
        ]


def _restore(rewrites: dict[str, _Rewrite]) -> tuple[Outcome, dict[str, _Rewrite]]:
    outcome, back = Outcome(), {}
    for path, rewrite in rewrites.items():
        result = _restore_file(path, rewrite)
        if isinstance(result, str):
            outcome.left.append(f"{rewrite.name}, {result}")
            continue
        back[path] = result
        removed = rewrite.before is None
        outcome.restored.append(f"{rewrite.name} (removed)" if removed else rewrite.name)
    return outcome, back


def _restore_file(path: str, rewrite: _Rewrite) -> _Rewrite | str:
    """Returns the way back, or the obstacle."""
    if not rewrite.restorable:
        return "whose old content was too large to keep"
    content = None
    try:
        if rewrite.after_digest is not None or os.path.lexists(path):
            if os.path.islink(path) or not os.path.isfile(path):
                return "which has been removed or replaced since"
            with open(path, "rb") as file:
                if hashlib.file_digest(file, "sha256").digest() != rewrite.after_digest:
                    return "which has been changed since"
                file.seek(0)
                content = file.read()
        if rewrite.before is None:
            os.unlink(path)
        else:
            replace_content(path, rewrite.before)
    except OSError as error:
        return f"which cannot be written ({error.strerror})"
    return _Rewrite(rewrite.name, content, _digest(rewrite.before))


def _digest(content: bytes | None) -> bytes | None:
    return None if content is None else hashlib.sha256(content).digest()


def _shown_path(path: str) -> str:
    try:
        return path.removeprefix(os.path.join(os.path.realpath(os.getcwd()), ""))
    except FileNotFoundError:
        return path
