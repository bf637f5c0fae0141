"""What one turn did to the variables, and the way back."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from truffle_magic.jupyter.notebook.work.survey import MAX_BYTES, Part, Survey, globals_of, survey

UNBOUND = object()
_IPYTHONS = ("_", "_exit_code")


@dataclass
class Change:
    existed: bool
    before: object
    exists: bool = True
    rebound: bool = True
    edited: list[Part] = field(default_factory=list)
    """The parts of the old value that were changed in place."""
    after: Callable[[], object] = object
    """Weak where it can be, so that a later ``del`` still frees the memory."""
    allowance: int = 0
    digest: int = 0
    checkable: bool = True
    obstacle: str | None = None

    @property
    def verb(self) -> str:
        if not self.rebound:
            return "changed"
        return "made" if not self.existed else "rebound" if self.exists else "deleted"

    def look(self, value: object) -> Survey:
        return survey([value, *(part.value for part in self.edited)], self.allowance)


class Variables:
    def __init__(self, names: dict[str, Any], hidden: dict[str, Any], keep_values: bool) -> None:
        self._names, self._hidden, self._keeps_values = names, hidden, keep_values
        self.changes: dict[str, Change] = {}
        self.unchecked: list[str] = []
        """Those that the code may have changed in place, unseen."""
        self.held_bytes = 0
        self._watched: dict[str, Survey] = {}
        self._parts: dict[int, Part] = {}
        self._allowance = MAX_BYTES if keep_values else 0
        self._unsettled = False

    @contextmanager
    def watching(self, reads: Iterable[str], alters: Iterable[str]) -> Iterator[None]:
        self._unsettled = True
        reached = self._copy(reads) if self._keeps_values else set()
        for name in sorted({*alters, *reached}):
            if self._is_original(name) and name not in self.unchecked:
                found = self._watched.get(name) or survey([self._names[name]], -1)
                self.unchecked += [name] * (not found.complete)
        identities = self._identities()
        values = dict(self._names) if self._keeps_values else {}
        try:
            yield
        finally:
            now = self._identities()
            for name in {**identities, **now}:
                if identities.get(name) != now.get(name):
                    self._note_binding(name, name in identities, values.get(name, UNBOUND))
            values.clear()  # The traceback of a stop keeps this frame, and would keep them all.

    def settle(self) -> None:
        """At the turn's end: finds the changes in place, and drops the copies of all else."""
        if not self._unsettled:
            return
        self._unsettled = False
        edited = {part for part in self._parts.values() if part.has_changed()}
        for name, found in self._watched.items():
            if parts := [part for part in found.parts if part in edited]:
                in_place = Change(True, self._names.get(name), rebound=False)
                self.changes.setdefault(name, in_place).edited = parts
        self._watched, self._parts = {}, {}
        if not self._keeps_values:
            return
        copied = {part for change in self.changes.values() for part in change.edited if part.whole}
        self.held_bytes = sum(part.size for part in copied)
        allowance = MAX_BYTES
        for name, change in self.changes.items():
            value = self._names.get(name, UNBOUND)
            change.after, change.allowance = _reference(value), allowance
            found = change.look(value if change.exists else None)
            change.digest, change.checkable = found.digest, found.complete
            allowance = max(0, allowance - found.effort)
            if change.existed:
                self.held_bytes += sum(part.size for part in survey([change.before], 0).parts)

    def note_users_code(self, binds: set[str], uses: set[str]) -> None:
        """Catches what no comparison can: the same object bound again, or an unseen change."""
        for name, change in self.changes.items():
            if name in binds:
                change.obstacle = "which has been changed since"
                change.before, change.after, change.edited = UNBOUND, object, []  # For a del.
            elif name in uses and not change.checkable:
                change.obstacle = "which you have used since, and may have changed"

    def restore(self) -> tuple[dict[str, Change], list[tuple[str, str]]]:
        """What was restored, and each name that was not, with the reason."""
        obstacles = {name: self._obstacle(name, change) for name, change in self.changes.items()}
        going = {name: change for name, change in self.changes.items() if not obstacles[name]}
        done: set[Part] = set()
        for name, change in reversed(going.items()):
            try:
                for part in change.edited:
                    if part.whole and part not in done:
                        part.kind.put_back(part.value, part.copy)
                        done.add(part)
            except (ValueError, TypeError, BufferError) as error:
                obstacles[name] = f"which cannot be written ({error})"
                continue
            if change.existed:
                self._names[name] = change.before
            else:
                del self._names[name]
        restored = {name: change for name, change in going.items() if not obstacles[name]}
        left = [(name, reason) for name, reason in obstacles.items() if reason]
        for name, change in restored.items():
            if not all(part.whole for part in change.edited):
                left.append((f"the change in place to {name}", "which was too large to copy"))
        reason = "which cannot be checked" if self._keeps_values else "since undo_variables is off"
        told = {name for name, change in self.changes.items() if obstacles[name]}
        told |= {
            name for name, change in restored.items() if any(not p.whole for p in change.edited)
        }
        left += [(f"any change in place to {n}", reason) for n in self.unchecked if n not in told]
        return restored, left

    def forget(self) -> None:
        self.changes, self.unchecked, self.held_bytes = {}, [], 0
        self._watched, self._parts = {}, {}

    def _obstacle(self, name: str, change: Change) -> str | None:
        if not self._keeps_values:
            return "since undo_variables is off"
        value = self._names.get(name, UNBOUND)
        if value is not change.after() or change.look(value).digest != change.digest:
            return "which has been changed since"
        if not change.rebound and not all(part.whole for part in change.edited):
            return "which was too large to copy"
        return change.obstacle

    def _copy(self, reads: Iterable[str]) -> set[str]:
        """What the code can reach of the values from before the turn. Returns functions' reads."""
        waiting, seen, reached = sorted(reads, reverse=True), set(self._watched), set[str]()
        while waiting:
            if (name := waiting.pop()) in seen or not self._is_original(name):
                continue
            seen.add(name)
            found = self._watched[name] = survey([self._names[name]], self._allowance, self._parts)
            self._allowance = max(0, self._allowance - found.effort)
            for part in found.parts:
                if self._parts.setdefault(id(part.value), part).whole and part.copy is None:
                    part.copy = part.kind.copy(part.value)
            more = [each for code in found.functions for each in globals_of(code, "LOAD")]
            waiting += more
            reached.update(more)
        return reached

    def _is_original(self, name: str) -> bool:
        value = self._names.get(name, UNBOUND)
        return value is not self._hidden.get(name, UNBOUND) and (
            value is not UNBOUND and name not in self.changes
        )

    def _identities(self) -> dict[str, int]:
        return {
            name: id(value)
            for name, value in self._names.copy().items()
            if isinstance(name, str)
            and name not in _IPYTHONS
            and not (name[:2] == name[-2:] == "__")
        }

    def _note_binding(self, name: str, existed: bool, before: object) -> None:
        value = self._names.get(name, UNBOUND)
        change = self.changes.setdefault(name, Change(existed, before))
        change.exists, change.rebound = value is not UNBOUND, True
        same = change.exists and change.before is value and not change.edited
        if same or not (change.existed or change.exists):
            del self.changes[name]


def _reference(value: object) -> Callable[[], object]:
    try:
        weak = weakref.ref(value)
    except TypeError:
        return lambda: value
    return lambda: object() if (alive := weak()) is None else alive
