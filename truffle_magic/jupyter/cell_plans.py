"""Decides, as a turn is recorded, how each cell that it touched is to take effect in a replay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from truffle_magic.notebook.cells import is_prompt, users_code
from truffle_magic.notebook.record import Execution
from truffle_magic.store.steps import CellPlan
from truffle_magic.undo.lineage import Lineage, short_hash, statements_of


def source_hash(source: str) -> str:
    return short_hash((users_code(source) or source).strip())


@dataclass
class Touched:
    """A cell that the live turn has changed or run."""

    source: str
    """Empty once it is deleted, or holds text."""
    first_source: str
    from_here_down: set[str]
    """The ids of this cell and of those below it, and their sources, for want of ids."""
    is_above: bool


def plan_for(
    cell: str,
    touched: Touched,
    before: list[Execution],
    during: list[Execution],
    lineage: Callable[[Sequence[Execution]], Lineage],
) -> CellPlan | None:
    """`before` is what ran in this pass through the notebook, up to the turn."""
    sha256 = source_hash(touched.source)

    def is_its(each: Execution) -> bool:
        return each.cell == cell or (not each.cell and each.source == touched.first_source)

    if any(is_its(each) and source_hash(each.source) == sha256 for each in before):
        return None  # Its place in the notebook stands for that earlier run.
    users = [each for each in before if each.by == "user"]
    earlier = list(filter(is_its, users))
    lower = [each for each in users if (each.cell or each.source) in touched.from_here_down]
    place = before.index((earlier or lower or before[-1:])[0]) if before else 0
    higher = [source_hash(each.source) for each in before[:place] if each.by == "user"]
    plan = CellPlan(cell=cell, sha256=sha256, above=touched.is_above, twins=higher.count(sha256))
    plan.depth = len(higher)
    plan.were = [source_hash(each.source) for each in earlier]
    codes = ("\n".join(s.text for s in statements_of(each)) for each in earlier)
    ran = [code for code in codes if code]
    runs = [each for each in during if each.cell == cell]
    if lower and not earlier:
        plan.before = source_hash(lower[0].source)
    if not touched.source:
        after = (each for each in before[place:] if each.by == "user" and not is_its(each))
        plan.before = next((source_hash(each.source) for each in after), "")
        plan.twins = higher.count(plan.before)
        plan.others = sum(map(higher.count, set(plan.were)))
        plan.way, plan.ran = "deleted", ran
        return plan if earlier else None
    if not any(source_hash(each.source) == sha256 for each in runs):
        return plan
    plan.way, plan.once = "in_turn", True
    if plan.above:
        whole = before + during
        rest = [each for each in whole[place:] if each not in earlier and each not in runs]
        moved = [*whole[:place], Execution("user", touched.source), *rest]
        passes_a_turn = any(is_prompt(each.source) for each in before[place:-1])
        changed = lineage(moved).differences(lineage(whole))
        if changed or passes_a_turn or runs[-1].outcome != "success":
            plan.ran = ran
        else:
            plan.way = "in_place"
    return plan
