"""Which notebook a saved conversation belongs to. A name alone cannot tell, since names change."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from truffle_magic.core.filesystem import real_path
from truffle_magic.core.nesting import load_json
from truffle_magic.files.atomic import replace_content

_HEADER = {"truffle": "home", "version": 1}


@dataclass(frozen=True)
class Home:
    notebook: str
    """Its path, or the kernel's folder where the front end names no notebook."""
    kernel: str = ""
    """The kernel's id, which lasts through a restart and a rename."""
    cells: frozenset[str] = frozenset()
    """The ids of the notebook's cells, which last through a rename and a copy."""
    asked: frozenset[str] = frozenset()
    """Those of them that have had a turn."""
    former: frozenset[str] = frozenset()
    """The paths that it had before."""
    used: float = 0
    reset: bool = False

    def is_at(self, path: str) -> bool:
        return self.notebook == path or real_path(self.notebook) == real_path(path)


def read_home(path: Path) -> Home | None:
    """None if it is missing, damaged or of another version."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        fields = load_json(path.read_text("utf-8"))
        if all(fields[name] == value for name, value in _HEADER.items()):
            names = str(fields["notebook"]), str(fields["kernel"])
            cells, asked, former = (frozenset(fields[key]) for key in ("cells", "asked", "former"))
            return Home(*names, cells, asked, former, float(fields["used"]), bool(fields["reset"]))
    return None


def write_home(path: Path, home: Home) -> None:
    with suppress(OSError):  # The conversation is then found by the name in its own first line.
        os.makedirs(path.parent, mode=0o700, exist_ok=True)
        replace_content(str(path), json.dumps(_HEADER | vars(home), default=sorted).encode())
