"""The ratios as a chart, in colours that read on a light page and on a dark one."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.report import ratio_of

INK, BLUE, ORANGE = "#78808a", "#2f81d6", "#d9730d"
_STYLE = {
    **dict.fromkeys(["text.color", "xtick.color", "ytick.color", "axes.edgecolor"], INK),
    "font.family": "sans-serif",
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "",
}


def draw(groups, path):
    lines = []
    for name, rows in groups.items():
        lines += [name, *(row for row in rows if row.ratio > 0 and _has_ratio_goal(row))]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((10, 0.9 + 0.2 * len(lines)), layout="constrained")
        axes = figure.subplots()
        for y, line in enumerate(lines):
            if not isinstance(line, str):
                _bar(axes, y, line)
        axes.set_yticks(range(len(lines)), map(_label, lines))
        for label, line in zip(axes.get_yticklabels(), lines, strict=True):
            label.set_fontweight("bold" if isinstance(line, str) else "normal")
        axes.set(xscale="log", ylim=(len(lines), -1))
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.axvline(1, color=INK, linewidth=0.8)
        axes.grid(axis="x", color=INK, alpha=0.2)
        axes.tick_params(which="both", length=0, labeltop=True)
        axes.spines[:].set_visible(False)
        title = "Ours divided by the peer's: left is better.  ◆ must reach   ◇ aim for"
        figure.suptitle(title, fontsize=11)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def _has_ratio_goal(row):
    return any(goal and not goal.plus and goal.times for goal in (row.must, row.aim))


def _label(line):
    return line if isinstance(line, str) else f"{line.work} / {line.against}".replace("`", "")


def _bar(axes, y, row):
    is_loss = row.verdict in ("missed", "borderline")
    colour = ORANGE if is_loss else BLUE
    axes.barh(y, row.ratio - 1, left=1, height=0.6, color=colour, alpha=0.75)
    for goal, fill in ((row.must, INK), (row.aim, "none")):
        if goal and not goal.plus:
            axes.plot(goal.times, y, "D", color=INK, markerfacecolor=fill, markersize=4.5)
    note = ratio_of(row) + f" {row.verdict}" * is_loss
    axes.text(1.01, y, note, color=colour, va="center", transform=axes.get_yaxis_transform())
