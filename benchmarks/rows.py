"""One measurement, and how it stands against its targets."""

import math
from dataclasses import dataclass

KB, MB = 1e3, 1e6
_BORDER = 1.1


class Capped(float):
    """A time that was cut short: the true one is longer."""


def shown(value, unit):
    if unit == "s":
        scale, name = (1, "s") if value >= 1 else (1e-3, "ms")
    elif unit == "B":
        scale, name = (MB, "MB") if value >= MB else (KB, "KB")
    else:
        return f"{value:,.0f}"
    return f"{'> ' * isinstance(value, Capped)}{digits(value / scale)} {name}"


def digits(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


@dataclass(frozen=True)
class Goal:
    """At most `times` the peer's figure, plus `plus`."""

    times: float = 0
    plus: float = 0

    def limit(self, row):
        return self.times * (row.peer or 0) + self.plus

    def describe(self, unit):
        if not self.times:
            return f"≤ {shown(self.plus, unit)}" if self.plus else "0"
        if self.plus and self.times != 1:
            return f"≤ {self.times:g}× + {shown(self.plus, unit)}"
        if self.plus:
            return f"≤ {shown(self.plus, unit)} more"
        return (
            f"≤ {self.times:g}×"
            if self.times >= 1 or 1 / self.times % 1 > 0.01
            else f"≤ 1/{1 / self.times:.0f}"
        )


def times(ratio):
    return Goal(times=ratio)


def at_most(amount):
    return Goal(plus=amount)


def more_by(amount):
    return Goal(times=1, plus=amount)


@dataclass(frozen=True)
class Row:
    """Less is better in every row. `unit` is s, B, or empty for a count."""

    work: str
    ours: float
    against: str = ""
    peer: float | None = None
    must: Goal | None = None
    aim: Goal | None = None
    unit: str = "s"

    @property
    def ratio(self):
        return self.ours / self.peer if self.peer else math.nan

    @property
    def verdict(self):
        if self.must and self.ours > (limit := self.must.limit(self)):
            is_noisy = self.unit == "s" and self.ours < limit * _BORDER
            return "borderline" if is_noisy else "missed"
        if self.aim and self.ours <= self.aim.limit(self):
            return "aim met"
        if self.aim:
            return "met, short of aim" if self.must else "short of aim"
        return "met" if self.must else ""
