"""The private file by which ``truffle mcp`` finds a kernel's gate."""

import json
import os
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import psutil

from truffle_magic.core.errors import TruffleError


@dataclass(frozen=True, kw_only=True)
class Card:
    address: str
    key: str = field(repr=False)
    pid: int
    born: float
    notebook: str
    folders: list[str]
    """Where it is found without being named. Empty unless the user has shared the kernel."""
    agent: int
    """If it is for the agent of a cell, the process at the top of that agent's tree."""
    instructions: str
    tools: list[dict[str, Any]]
    """As MCP lists them."""

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if its kernel has ended."""
        with suppress(OSError, ValueError, TypeError):
            card = cls(**json.loads(path.read_bytes()))
            if card.is_alive:
                return card
            path.unlink()
            path.with_suffix(".socket").unlink()
        return None

    def write(self, path: Path) -> None:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(asdict(self), file)
        os.replace(file.name, path)

    @property
    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            return birth_of(process) == self.born and process.status() != psutil.STATUS_ZOMBIE
        return False


def birth_of(process: psutil.Process) -> float:
    """When it began. On Linux that counts from the boot, whose date moves with the clock."""
    since = psutil.boot_time() if sys.platform == "linux" else 0
    return round(process.create_time() - since, 2)


def all_cards() -> list[Card]:
    return list(filter(None, map(Card.read, sorted(private_folder().glob("*.json")))))


def shared_in(folder: str) -> list[Card]:
    return [card for card in all_cards() if folder in card.folders]


def private_folder() -> Path:
    """No variable moves it, since agents start their MCP servers with few of the user's."""
    if sys.platform == "win32":
        folder = Path(tempfile.gettempdir(), "truffle-gates")
        folder.mkdir(exist_ok=True)
        return folder
    folder = Path(f"/tmp/truffle-gates-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError as error:
        raise TruffleError(f"Cannot make {folder}: {error.strerror}. Mend that.") from None
    if status.st_uid != os.getuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
        raise TruffleError(f"{folder} is not a folder that only you can open. Remove it.")
    return folder
