"""Takes what was undone out of the code that export will give."""

import ast
from collections.abc import Sequence

from truffle_magic.agent.conversation import Turn
from truffle_magic.jupyter.notebook.work.pieces import Piece
from truffle_magic.jupyter.notebook.work.statements import Statement, called, parse
from truffle_magic.jupyter.notebook.work.variables import Change

_OF_CONTAINERS = {"append", "extend", "insert", "update", "add", "remove", "clear", "sort"}


def retract(turns: Sequence[Turn], undone: dict[str, Change], some_hold: bool) -> None:
    """`turns` are the undone one and all after it."""
    tail = [[Piece.read(stored) for stored in turn.code] for turn in turns]
    some_hold |= any("holds" in piece.facts for pieces in tail for piece in pieces)
    for piece in tail[0]:
        piece.facts |= {"holds"} if some_hold else set()
    tail[0] *= some_hold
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
        before, after = zip(*(_loan(name, turns[0].id, lent[name]) for name in lent), strict=True)
        tail[0].insert(0, Piece(parse("\n".join(before)), {"holds"}))
        tail[-1].append(Piece(parse("\n".join(after)), {"holds"}))
    for turn, pieces in zip(turns, tail, strict=True):
        turn.code = [piece.stored() for piece in pieces if piece.statements]


def _serves_only(statement: Statement, names: set[str]) -> bool:
    written = statement.binds | statement.alters
    calls = {called(node) for node in ast.walk(statement.node) if isinstance(node, ast.Call)}
    contained = not statement.acts or (bool(calls) and calls <= _OF_CONTAINERS)
    return statement.is_probe or (bool(written) and written <= names and contained)


def _loan(name: str, turn_id: str, change: Change) -> tuple[str, str]:
    if not change.existed:
        return "", f"globals().pop({name!r}, None)  # It was undone."
    spare = f"_{name}_{turn_id[:4]}"
    copy = f"\n{name} = __import__('copy').deepcopy({name})" * bool(change.edited)
    return f"{spare} = {name}{copy}", f"{name} = {spare}  # It was undone.\ndel {spare}"
