"""What one turn did to the variables, and the way back."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from truffle_magic.core.text import listed
from truffle_magic.undo.outcome import Outcome
from truffle_magic.undo.survey import MAX_BYTES, Part, Survey, globals_of, survey, through_functions

UNBOUND = object()
_IPYTHONS = ("_", "_exit_code")
_CHANGED = "which has been changed since"
_OFF = "since undo_variables is off"
_FORGOTTEN = "since older values were forgotten, to save memory"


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
    size: int = 0
    """Of the old value."""

    @property
    def verb(self) -> str:
        if not self.rebound:
            return "changed"
        return "made" if not self.existed else "rebound" if self.exists else "deleted"

    def look(self, value: object) -> Survey:
        return survey([value, *(part.value for part in self.edited)], self.allowance)

    def give_up(self, obstacle: str) -> None:
        """Lets go of the values at once, since they may be huge."""
        self.obstacle = obstacle
        self.before, self.after, self.edited, self.size = UNBOUND, object, [], 0


class Variables:
    def __init__(self, names: dict[str, Any], hidden: dict[str, Any], keep_values: bool) -> None:
        self._names, self._hidden, self._keeps_values = names, hidden, keep_values
        self.changes: dict[str, Change] = {}
        self.unchecked: list[str] = []
        """Those that the code may have changed in place, unseen."""
        self._some_stayed = False
        self._needs: dict[str, set[str]] = {}
        """The functions and classes that the user has defined since, and the globals they use."""
        self._watched: dict[str, Survey] = {}
        self._parts: dict[int, Part] = {}
        self._allowance = MAX_BYTES if keep_values else 0
        self._unsettled = False

    @property
    def held_bytes(self) -> int:
        changes = self.changes.values()
        copied = {part for change in changes for part in change.edited if part.whole}
        return sum(part.size for part in copied) + sum(change.size for change in changes)

    @contextmanager
    def watching(self, reads: Iterable[str], alters: Iterable[str]) -> Iterator[None]:
        self._unsettled = True
        reached = self._copy(reads) if self._keeps_values else set()
        for name in sorted({*alters, *reached}):
            if self._is_original(name) and name not in self.unchecked:
                found = self._watched.get(name) or survey([self._names[name]], -1)
                if not found.complete:
                    self.unchecked.append(name)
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
        if self._keeps_values:
            self._remember_values()

    def restorable(self) -> list[str]:
        """Those not yet known to be past restoring."""
        return [name for name, change in self.changes.items() if change.after is not object]

    def has_made(self, name: str) -> bool:
        change = self.changes.get(name)
        return change is not None and not change.existed and change.obstacle != _CHANGED

    def stands(self) -> bool:
        """Whether any of what the turn did has not been taken back."""
        return bool(self._some_stayed or self.changes or self.unchecked)

    def note_users_code(self, binds: Mapping[str, set[str]], uses: set[str]) -> None:
        """Catches what no comparison can: the same object bound again, or an unseen change.

        `binds` gives, for each name that was set, the globals that its value needs.
        """
        for name, needs in binds.items():
            if needs:
                self._needs[name] = needs
            else:
                self._needs.pop(name, None)
        for name, change in self.changes.items():
            if name in binds:
                change.give_up(_CHANGED)
            elif name in uses and not change.checkable and not change.obstacle:
                change.obstacle = "which you have used since, and may have changed"

    def intact(self) -> list[str]:
        """Those that are as the turn left them."""
        return [name for name in self.restorable() if self._is_intact(name)]

    def accept(self, names: Iterable[str]) -> None:
        """Takes the present content of these for what the turn left."""
        for name in names:
            if change := self.changes.get(name):
                change.digest = change.look(self._names.get(name, UNBOUND)).digest

    def undo_all(self) -> tuple[Outcome, "Variables"]:
        """What is left is not tried again."""
        outcome, inverse = self.undo(list(dict.fromkeys([*self.changes, *self.unchecked])))
        self._some_stayed |= bool(outcome.left)
        self.changes, self.unchecked = {}, []
        return outcome, inverse

    def undo(self, names: list[str]) -> tuple[Outcome, "Variables"]:
        """Also returns the changes that the undo made, whose own undo takes it back."""
        changes = {name: self.changes[name] for name in names if name in self.changes}
        left = self._obstacles(changes)
        going = {name: change for name, change in changes.items() if name not in left}
        inverse = self._inverse(going)
        done: set[Part] = set()
        for name, change in reversed(going.items()):
            try:
                for part in change.edited:
                    if part.whole and part not in done:
                        part.kind.put_back(part.value, part.copy)
                        done.add(part)
            except (ValueError, TypeError, BufferError) as error:
                left[name] = f"which cannot be written ({error})"
                del inverse.changes[name]
                continue
            if change.existed:
                self._names[name] = change.before
            else:
                del self._names[name]
        inverse._remember_values()
        restored = []
        for name in names:
            if name in inverse.changes:
                del self.changes[name]
                restored.append(name if changes[name].existed else f"{name} (removed)")
            if name in left:
                continue
            if name in changes and not all(part.whole for part in changes[name].edited):
                left[f"the change in place to {name}"] = "which was too large to copy"
                self._some_stayed = True
            elif name in self.unchecked:
                reason = "which cannot be checked" if self._keeps_values else _OFF
                left[f"any change in place to {name}"] = reason
        return Outcome(restored, _with_reasons(left)), inverse

    def forget_values(self) -> None:
        """The names stay, so that undo can say why it leaves them."""
        for name in self.restorable():
            self.changes[name].give_up(_FORGOTTEN)

    def clear(self) -> None:
        self.changes, self.unchecked = {}, []
        self._watched, self._parts, self._needs = {}, {}, {}

    def _remember_values(self) -> None:
        allowance = MAX_BYTES
        for name, change in self.changes.items():
            value = self._names.get(name, UNBOUND)
            change.after, change.allowance = _reference(value), allowance
            found = change.look(value if change.exists else None)
            change.digest, change.checkable = found.digest, found.complete
            allowance = max(0, allowance - found.effort)
            if change.existed:
                change.size = sum(part.size for part in survey([change.before], 0).parts)

    def _inverse(self, going: dict[str, Change]) -> "Variables":
        """Keeps what undoing these is about to replace."""
        inverse = Variables(self._names, self._hidden, self._keeps_values)
        copies: dict[Part, Part] = {}
        allowance = MAX_BYTES
        for name, change in going.items():
            edited = [part for part in change.edited if part.whole]
            for part in edited:
                if part not in copies:
                    size = part.kind.size(part.value)
                    copies[part] = Part(part.value, part.kind, size, size <= allowance, 0)
                    if size <= allowance:
                        copies[part].copy = part.kind.copy(part.value)
                        allowance -= size
            inverse.changes[name] = Change(
                existed=change.exists,
                before=self._names.get(name, UNBOUND),
                exists=change.existed,
                rebound=change.rebound,
                edited=[copies[part] for part in edited],
            )
        return inverse

    def _obstacles(self, changes: dict[str, Change]) -> dict[str, str]:
        users: dict[str, str] = {}
        for user, needs in self._needs.items():
            if user in self._names:
                users = dict.fromkeys(through_functions(needs, self._names)[0], user) | users
        obstacles = {}
        for name, change in changes.items():
            if not self._keeps_values:
                obstacles[name] = _OFF
            elif change.obstacle != _FORGOTTEN and not self._is_intact(name):
                obstacles[name] = _CHANGED
            elif not change.rebound and not all(part.whole for part in change.edited):
                obstacles[name] = "which was too large to copy"
            elif change.obstacle:
                obstacles[name] = change.obstacle
            elif name in users and not change.existed:
                obstacles[name] = f"which your {users[name]} uses"
        return obstacles

    def _is_intact(self, name: str) -> bool:
        change, value = self.changes[name], self._names.get(name, UNBOUND)
        return value is change.after() and change.look(value).digest == change.digest

    def _copy(self, reads: Iterable[str]) -> set[str]:
        """What the code can reach of the values from before the turn. Returns functions' reads."""
        waiting, seen, reached = sorted(reads, reverse=True), set(self._watched), set[str]()
        while waiting:
            name = waiting.pop()
            if name in seen or not self._is_original(name):
                continue
            seen.add(name)
            found = self._watched[name] = survey([self._names[name]], self._allowance, self._parts)
            self._allowance = max(0, self._allowance - found.effort)
            for part in found.parts:
                if self._parts.setdefault(id(part.value), part).whole and part.copy is None:
                    part.copy = part.kind.copy(part.value)
            more = [each for f in found.functions for each in globals_of(f.__code__, "LOAD")]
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


def _with_reasons(left: dict[str, str]) -> list[str]:
    lines = []
    for reason in dict.fromkeys(left.values()):
        names = [name for name, why in left.items() if why == reason]
        if reason in (_OFF, _FORGOTTEN):
            names = [listed(names)]
        lines += [f"{name}, {reason}" for name in names]
    return lines


def _reference(value: object) -> Callable[[], object]:
    try:
        weak = weakref.ref(value)
    except TypeError:
        return lambda: value
    return lambda: object() if (alive := weak()) is None else alive
