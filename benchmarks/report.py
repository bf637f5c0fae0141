"""The results as Markdown."""

import math
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.installs import JUPYTER_AI
from benchmarks.rows import Capped, shown

_HEADINGS = ["work", "ours", "peer", "ratio", "must reach", "aim for", "verdict"]
_LOSSES = ("missed", "borderline")


def sections(groups):
    """The text for each pair of markers in the page."""
    lines = []
    for name, rows in groups.items():
        lines += [[f"**{name}**", *[""] * (len(_HEADINGS) - 1)], *map(_cells, rows)]
    rows = [row for rows in groups.values() for row in rows if row.must]
    losses = [f"- {row.work}: {row.verdict}" for row in rows if row.verdict in _LOSSES]
    summary = f'{len(rows) - len(losses)} of {len(rows)} rows meet their "must reach".'
    return {
        "machine": _machine(),
        "results": table(_HEADINGS, lines),
        "losses": "\n".join([summary, "", *losses]).strip(),
    }


def table(headings, lines):
    lines = [headings, ["---"] * len(headings), *lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def filled(page, sections):
    for name, text in sections.items():
        opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->"
        before, rest = page.split(opening)
        page = f"{before}{opening}{text}\n{closing}{rest.split(closing)[1]}"
    return page


def ratio_of(row):
    if math.isnan(row.ratio):
        return ""
    number = f"{row.ratio:.2f}" if row.ratio >= 0.1 else f"{row.ratio:.2g}"
    return "< " * isinstance(row.peer, Capped) + number


def _cells(row):
    return [
        row.work,
        shown(row.ours, row.unit),
        f"{row.against}: {shown(row.peer, row.unit)}" if row.against else "",
        ratio_of(row),
        *(goal.describe(row.unit) if goal else "" for goal in (row.must, row.aim)),
        f"**{row.verdict}**" if row.verdict in _LOSSES else row.verdict,
    ]


def _machine():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    packages = [f"{name} {version(name)}" for name in ("ipykernel", "IPython", "pydantic-ai-slim")]
    return (
        f"{named[1] if named else platform.machine()}, {cores} cores, {memory:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}, Python {platform.python_version()},\n"
        f"{', '.join(packages)}, {JUPYTER_AI.replace('==', ' ')}."
    )
