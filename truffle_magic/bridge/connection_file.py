"""The private file by which ``truffle mcp`` finds a kernel's tool server."""

import json
import os
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path, PurePath
from typing import Any, Self

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.trees import Platform


@dataclass(frozen=True, kw_only=True)
class ConnectionInfo:
    address: str
    key: str = field(repr=False)
    pid: int
    born: float | None
    notebook: str
    """Its path, or a name if that is unknown."""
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
            info = cls(**json.loads(path.read_bytes()))
            if info.is_alive:
                return info
            path.unlink()
            path.with_suffix(".socket").unlink()
        return None

    def write(self, path: Path) -> None:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump(asdict(self), file)
        os.replace(file.name, path)

    @property
    def is_alive(self) -> bool:
        return birth_of(self.pid) == self.born

    def is_named(self, name: str) -> bool:
        """By its process, or by the end of its notebook's path."""
        parts = PurePath(name.removesuffix(".ipynb")).parts
        own = PurePath(self.notebook.removesuffix(".ipynb")).parts
        return name == str(self.pid) or own[-len(parts) :] == parts


def birth_of(pid: int) -> float | None:
    process = Platform.look_up(pid)
    return process.born if process and process.alive else None


def all_servers() -> list[ConnectionInfo]:
    return list(filter(None, map(ConnectionInfo.read, sorted(private_folder().glob("*.json")))))


def shared_in(folder: str) -> list[ConnectionInfo]:
    return [info for info in all_servers() if folder in info.folders]


def private_folder() -> Path:
    """No variable moves it, since agents start their MCP servers with few of the user's."""
    if sys.platform == "win32":
        folder = Path(tempfile.gettempdir(), "truffle-share")
        folder.mkdir(exist_ok=True)
        return folder
    folder = Path(f"/tmp/truffle-share-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError as error:
        raise TruffleError(f"Cannot make {folder}: {error.strerror}. Mend that.") from None
    if status.st_uid != os.getuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
        raise TruffleError(f"{folder} is not a folder that only you can open. Remove it.")
    return folder
