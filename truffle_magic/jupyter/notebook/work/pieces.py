"""The code of one call, as `Turn.code` stores it: Python, then a comment on how it went."""

import json
from collections.abc import Set
from dataclasses import dataclass, field

from truffle_magic.jupyter.notebook.work.statements import Statement, parse

_MARK = "\n# truffle: "


@dataclass
class Piece:
    statements: list[Statement]
    facts: set[str] = field(default_factory=set)
    """``figure`` and ``table``: it showed one. ``pyplot``: that was loaded. ``failed``: its last
    statement raised part way. ``stopped``: a statement was cut short, and is missing. ``holds``: an
    undo left it. ``unknown``: it was stored without facts.
    """
    remade: Set[str] | None = None
    """The names that the user has set since it ran, if that is known. It is not stored."""

    @classmethod
    def read(cls, stored: str) -> "Piece":
        source, mark, facts = stored.rpartition(_MARK)
        try:
            if mark:
                return cls(parse(source), set(map(str, json.loads(facts))))
        except (ValueError, TypeError):
            pass
        return cls(parse(stored), {"unknown"})

    def stored(self) -> str:
        source = "\n".join(statement.text for statement in self.statements)
        return source + _MARK + json.dumps(sorted(self.facts))
