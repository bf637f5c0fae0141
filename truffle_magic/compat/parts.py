"""Looks up private parts, so that a missing one costs its feature and nothing else."""

from dataclasses import dataclass
from typing import Any

_missing: dict["Part", None] = {}


@dataclass(frozen=True)
class Part:
    library: str
    name: str
    cost: str
    """What the user loses without it."""
    words: str = ""
    """What to call it, where its name would say too little."""

    def of(self, owner: object) -> Any:
        """None if it is missing, which `losses` then reports."""
        found = getattr(owner, self.name, None)
        if found is None:
            self.note_missing()
        return found

    def note_missing(self) -> None:
        _missing[self] = None


def losses() -> list[str]:
    return [
        f"This {part.library} has no {part.words or part.name}, so {part.cost}."
        for part in list(_missing)
    ]
