"""Takes what was undone out of the code that export will give, and puts it back on a redo."""

import ast
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field

from truffle_magic.agent.conversation import Snippet, Turn
from truffle_magic.undo.export import Piece
from truffle_magic.undo.statements import Statement, called, parse
from truffle_magic.undo.turn import Undone

_OF_CONTAINERS = {"append", "extend", "insert", "update", "add", "remove", "clear", "sort"}


@dataclass(frozen=True)
class _Change:
    """What a turn did to a variable. It holds no value, so that undo can let those go."""

    existed: bool
    exists: bool
    edited: bool


@dataclass(eq=False)
class _Retraction:
    turns: list[int]
    """The undone turn and all that had come after it, by `_key`."""
    undone: dict[str, _Change]
    standing: set[int]
    """The turns of which some work stayed."""
    postponed: dict[str, _Change] = field(default_factory=dict)
    """Those that were redone only after the `newer` turns, which saw their old values."""
    newer: list[int] = field(default_factory=list)
    code_before: dict[int, list[Snippet]] = field(default_factory=dict)

    def apply(self, turns: dict[int, Turn]) -> None:
        own = [turns[key] for key in self.turns if key in turns]
        newer = [turns[key] for key in self.newer if key in turns]
        self.code_before = {_key(turn): turn.code for turn in own + newer}
        if own and self.postponed and newer:
            _postpone(own, newer[-1], self.postponed)
        elif own:
            _retract(own, self.undone, self.standing)

    def revert(self, turns: dict[int, Turn]) -> None:
        for key in self.code_before.keys() & turns.keys():
            turns[key].code = self.code_before[key]


class Retractions:
    """Each method is given all turns in the order that they ran, and returns those it rewrote."""

    def __init__(self) -> None:
        self._log: list[_Retraction] = []
        self._of: weakref.WeakKeyDictionary[Undone, _Retraction] = weakref.WeakKeyDictionary()

    def undo(
        self, undone: Undone, turn: Turn, turns: list[Turn], standing: list[Turn]
    ) -> list[Turn]:
        keys = list(map(_key, turns))
        if _key(turn) not in keys:
            return []
        start = keys.index(_key(turn))
        changes = {
            name: _Change(inverse.exists, inverse.existed, bool(inverse.edited))
            for name, inverse in undone.variables.changes.items()
        }
        retraction = self._of[undone] = _Retraction(keys[start:], changes, set(map(_key, standing)))
        self._log.append(retraction)
        retraction.apply(dict(zip(keys, turns, strict=True)))
        return turns[start:]

    def redo(self, undone: Undone, names: list[str], turns: list[Turn]) -> list[Turn]:
        if not (retraction := self._of.pop(undone, None)):
            return []
        by_key = {_key(turn): turn for turn in turns}
        before = [turn.code for turn in turns]
        start = self._log.index(retraction)
        for each in reversed(self._log[start:]):
            each.revert(by_key)
        redone = {name: retraction.undone.pop(name) for name in names}
        for each in self._log[start:]:
            each.standing.add(retraction.turns[0])
        if not retraction.undone:
            self._log.remove(retraction)
        for each in self._log[start:]:
            each.apply(by_key)
        keys = list(by_key)
        if (last := retraction.turns[-1]) in by_key:
            newer = keys[keys.index(last) + 1 :]
            if seen := _seen_by([by_key[key] for key in newer], redone):
                self._log.append(_Retraction(retraction.turns, {}, set(), seen, newer))
                self._log[-1].apply(by_key)
        return [turn for turn, code in zip(turns, before, strict=True) if turn.code != code]


def _key(turn: Turn) -> int:
    """The same for a turn and for the copy that outlives an earlier turn's rerun."""
    return id(turn.messages)


def _seen_by(turns: list[Turn], changes: dict[str, _Change]) -> dict[str, _Change]:
    statements = [each for turn in turns for code in turn.code for each in parse(code.source)]
    named = {name for each in statements for name in each.reads | each.binds}
    acts = any(each.acts for each in statements)  # A function can reach any name.
    return {
        name: change
        for name, change in changes.items()
        if name in named or (acts and change.existed)
    }


def _postpone(turns: Sequence[Turn], last: Turn, redone: dict[str, _Change]) -> None:
    """Sets aside what `turns` made of these variables, until the end of `last`."""
    for name, change in redone.items():
        lend, give_back = _loan(name, change)
        if change.exists:
            spare = _spare(name)
            give_back = f"{spare} = {name}\n{give_back}"
            again = f"{name} = {spare}  # It was redone.\ndel {spare}"
        else:
            again = f"del {name}  # It was redone."
        if lend:
            turns[0].code = [_held(lend).snippet(), *turns[0].code]
        turns[-1].code = [*turns[-1].code, _held(give_back).snippet()]
        last.code = [*last.code, _held(again).snippet()]


def _held(source: str) -> Piece:
    return Piece(parse(source), {"holds"})


def _retract(turns: Sequence[Turn], undone: dict[str, _Change], standing: set[int]) -> None:
    """`turns` are the undone one and all after it."""
    tail = [[Piece.of(snippet) for snippet in turn.code] for turn in turns]
    some_hold = any(_key(turn) in standing for turn in turns)
    some_hold |= any("holds" in piece.facts for pieces in tail for piece in pieces)
    if not some_hold:
        tail[0] = []
    for turn, pieces in zip(turns, tail, strict=True):
        if turn is turns[0] or _key(turn) in standing:
            for piece in pieces:
                piece.facts.add("holds")
    needed: set[str] = set()
    touched: set[str] = set()
    for piece in reversed([piece for pieces in tail for piece in pieces]):
        if "holds" not in piece.facts:
            if any((each.reads | each.binds) & undone.keys() for each in piece.statements):
                piece.statements = []
            continue
        for statement in piece.statements[::-1]:
            writes_it_out = statement.leaves_kernel and not statement.binds
            if (writes_it_out and statement.reads & undone.keys()) or _serves_only(
                statement, undone.keys() - needed
            ):
                piece.statements.remove(statement)
            else:
                needed |= statement.reads | statement.binds
                touched |= statement.binds | statement.alters
                if statement.acts:  # A function can reach any name.
                    needed |= undone.keys()
                    touched |= {name for name, change in undone.items() if change.existed}
    # What holds may have been made from what was undone. That is then made too, and put back.
    lent = {
        name: change
        for name, change in undone.items()
        if name in touched or (change.edited and name in needed)
    }
    if lent:
        before, after = zip(*(_loan(name, lent[name]) for name in lent), strict=True)
        tail[0].insert(0, _held("\n".join(before)))
        tail[-1].append(_held("\n".join(after)))
    for turn, pieces in zip(turns, tail, strict=True):
        turn.code = [piece.snippet() for piece in pieces if piece.statements]


def _serves_only(statement: Statement, names: set[str]) -> bool:
    written = statement.binds | statement.alters
    calls = {called(node) for node in ast.walk(statement.node) if isinstance(node, ast.Call)}
    contained = not statement.acts or (bool(calls) and calls <= _OF_CONTAINERS)
    return statement.is_probe or (bool(written) and written <= names and contained)


def _spare(name: str) -> str:
    return f"_{name}_{uuid.uuid4().hex[:4]}"


def _loan(name: str, change: _Change) -> tuple[str, str]:
    if not change.existed:
        return "", f"globals().pop({name!r}, None)  # It was undone."
    spare = _spare(name)
    lend = f"{spare} = {name}"
    if change.edited:
        lend += f"\n{name} = __import__('copy').deepcopy({name})"
    return lend, f"{name} = {spare}  # It was undone.\ndel {spare}"
