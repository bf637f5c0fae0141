"""The record of what ran, as statements that do the same again: its undos and redos too."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from truffle_magic.notebook.record import Execution
from truffle_magic.undo.lineage import FILES, Lineage, statements_of
from truffle_magic.undo.statements import Statement, parse


@dataclass(eq=False)
class Piece:
    execution: Execution
    statements: list[Statement]


@dataclass(eq=False)
class _Restore:
    """One variable that an undo or a redo put back."""

    execution: Execution
    name: str
    statements: list[Statement]
    """Those that set its value aside, and those that bring it back."""
    reverses: "_Restore | None"


def flat(pieces: Iterable[Piece]) -> list[Statement]:
    return [statement for piece in pieces for statement in piece.statements]


def pieces_of(executions: Sequence[Execution]) -> list[Piece]:
    """What was undone is left out, unless something that stayed was made from it."""
    pieces = [Piece(each, statements_of(each)) for each in executions]
    restores = _add_restores(pieces)
    everything = flat(pieces)
    wanted, gone = Lineage(everything), set[Statement]()

    def leave_out(statements: Iterable[Statement], unchanged: Iterable[str] = ()) -> bool:
        trial = gone.union(statements)
        lineage = Lineage(each for each in everything if each not in trial)
        if lineage.differences(wanted) - {FILES, *unchanged}:
            return False
        gone.update(trial)
        wanted.hashes = lineage.hashes
        return True

    for restore in reversed(restores):
        earlier = restore.reverses
        if earlier and gone.isdisjoint(restore.statements):
            leave_out(restore.statements + earlier.statements)
    so_far = Lineage()
    writes = {statement: so_far.add(statement) for statement in everything}
    for place, undo in reversed(list(enumerate(executions))):
        if undo.by != "undo":
            continue
        own = flat(p for p in pieces if p.execution.turn == undo.turn and p.execution.by == "agent")
        back = [each for each in restores if each.execution.turn == undo.turn]
        back = [each for each in back if gone.isdisjoint(each.statements)]
        loans, names = [s for each in back for s in each.statements], {each.name for each in back}
        is_final = not any(e.by == "redo" and e.turn == undo.turn for e in executions[place:])
        if is_final and "clean" in undo.facts:
            # Undo has seen that the rest of what these seem to write did not change.
            seeming = {name for each in own for name in writes[each]} - names
            if leave_out(own + loans, seeming):
                continue
        if names:
            leave_out([each for each in own if writes[each] and writes[each] <= names] + loans)
        if is_final:
            leave_out(each for each in own if _wrote_a_file_of(each, undo))
    return [Piece(p.execution, [s for s in p.statements if s not in gone]) for p in pieces]


def _wrote_a_file_of(statement: Statement, undo: Execution) -> bool:
    """One that the undo put back. It leaves a file that the user has written to since."""
    if not statement.leaves_kernel:
        return False
    is_named = any(os.path.basename(path) in statement.text for path in undo.files)
    return is_named or ("whole" in undo.facts and not statement.existing_files())


def _add_restores(pieces: list[Piece]) -> list[_Restore]:
    restores: list[_Restore] = []
    latest: dict[tuple[str, str], tuple[Piece, _Restore]] = {}
    for piece in list(pieces):
        execution = piece.execution
        for name, how in execution.restored.items():
            origin, reverses = latest.get((execution.turn, name), (None, None))
            origin = origin or next(p for p in pieces if p.execution.turn == execution.turn)
            spare = f"_{name}_{len(restores) + 1}"
            aside, back = (
                f"{spare} = {name}",
                f"{name} = {spare}  # As %truffle {{}} did.\ndel {spare}",
            )
            if how == "edited":
                aside += f"\n{name} = __import__('copy').deepcopy({name})"
            elif how == "removed":
                aside, back = "", f"del {name}  # As %truffle {{}} did."
            before, after = parse(aside), parse(back.format(execution.by))
            pieces.insert(pieces.index(origin), Piece(execution, before))
            piece.statements += after
            restores.append(_Restore(execution, name, before + after, reverses))
            latest[execution.turn, name] = piece, restores[-1]
    return restores
