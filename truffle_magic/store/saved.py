"""The folder of saved conversations."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from jupyter_core.paths import jupyter_data_dir

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB
from truffle_magic.core.nesting import load_json
from truffle_magic.store.home import Home, read_home
from truffle_magic.store.lines import LinesFile

MAX_BYTES = 512 * MB
VERSION = 2


@dataclass(frozen=True)
class Saved:
    id: str
    modified: float
    home: Home
    first_prompt: str


def folder() -> Path:
    return Path(jupyter_data_dir(), "truffle", "conversations")


def home_file(saved_id: str) -> Path:
    return folder().with_name("homes") / f"{saved_id}.json"


def new_file(notebook: str) -> LinesFile:
    return _file(f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}", notebook=notebook)


def file_named(saved_id: str) -> LinesFile:
    if not (re.fullmatch(r"[\w-]{1,100}", saved_id) and os.path.isfile(_file(saved_id).path)):
        raise TruffleError(f"No conversation is saved as {saved_id!r}. Run %truffle saved.")
    return _file(saved_id)


def all_saved() -> list[Saved]:
    """The latest first."""
    found = []
    for path in folder().glob("*.jsonl"):
        with suppress(OSError):
            found.append(described(path))
    return sorted(found, key=lambda saved: (saved.modified, saved.id), reverse=True)


def described(path: Path) -> Saved:
    """From its first lines alone. A file that cannot be resumed is listed, and says why then."""
    fields: dict[str, object] = {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for text in islice(filter(str.strip, islice(file, 1_000)), 4):
            with suppress(ValueError, TypeError):
                fields = load_json(text) | fields
            if "prompt" in fields:
                break
    notebook, prompt = str(fields.get("notebook", "")), str(fields.get("prompt", ""))
    asked = frozenset([cell] if isinstance(cell := fields.get("cell"), str) else ())
    home = read_home(home_file(path.stem)) or Home(notebook, asked=asked)
    return Saved(path.stem, max(path.stat().st_mtime, home.used), home, prompt)


def _file(saved_id: str, **about: str) -> LinesFile:
    path = str(folder() / f"{saved_id}.jsonl")
    return LinesFile(path, saved_id, "conversation", MAX_BYTES, about, VERSION)
