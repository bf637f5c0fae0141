"""The table of results."""

from collections import Counter
from math import sqrt

from score.attempt import AGENT, ONE_PROMPT, WAYS

_Z = 1.96
_COLUMNS = ["way", "passed", "95% interval", "requests", "tokens in", "tokens out", "failures"]


def wilson_interval(passes, tries):
    middle = passes + _Z**2 / 2
    spread = _Z * sqrt(passes * (tries - passes) / tries + _Z**2 / 4)
    return max(middle - spread, 0) / (tries + _Z**2), (middle + spread) / (tries + _Z**2)


def report(questions, attempts, ways):
    """`attempts` are by id and way.

    It ends at the first question that lacks one, or a run cut short would favour the quick ones.
    """
    ids = []
    for question in questions:
        if not all((question.id, way) in attempts for way in ways):
            break
        ids.append(question.id)
    if not ids:
        return "No question is finished yet."
    rows = [_COLUMNS, ["---"] * len(_COLUMNS)]
    rows += [_row(way, [attempts[id, way] for id in ids]) for way in ways]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if ways != WAYS:
        return table
    passed = {way: {id for id in ids if not attempts[id, way].fault} for way in ways}
    return (
        f"{table}\n\nOnly the agent passed {len(passed[AGENT] - passed[ONE_PROMPT])}, "
        f"and only one prompt passed {len(passed[ONE_PROMPT] - passed[AGENT])}."
    )


def _row(way, attempts):
    faults = Counter(each.fault for each in attempts if each.fault)
    passes = len(attempts) - faults.total()
    low, high = wilson_interval(passes, len(attempts))
    return [
        way,
        f"{passes} of {len(attempts)}",
        f"{low:.0%} to {high:.0%}",
        f"{sum(each.requests for each in attempts):,}",
        f"{sum(each.input_tokens for each in attempts):,}",
        f"{sum(each.output_tokens for each in attempts):,}",
        ", ".join(f"{kind}: {count}" for kind, count in faults.most_common()),
    ]
