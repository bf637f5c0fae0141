"""A Python job's private folder: its inputs until it ends, and then its displays and its result."""

import json
import os
import shutil
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from truffle_magic.core.errors import TruffleError
from truffle_magic.jobs.python.worker import IN, OUT, RESULT, VERSION, values, write_json
from truffle_magic.process.folders import data_folder, working_folder

_LABEL = "job.json"


@dataclass
class Returned:
    """What a job's process saved as it ended."""

    values: dict[str, Any] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    """Why each of these could not be saved there."""
    unloaded: dict[str, str] = field(default_factory=dict)
    """Why each of these cannot be loaded here."""
    changed: list[str] = field(default_factory=list)
    """The inputs that it changed in place."""
    deleted: list[str] = field(default_factory=list)
    state: dict[str, str] = field(default_factory=dict)
    """Of the random generators that it drew from."""
    alone: list[str] = field(default_factory=list)
    """The values that share no object with another."""
    error: str = ""
    problem: str = ""
    """Why the code never ran."""


@dataclass(frozen=True)
class JobFolder:
    path: str

    @classmethod
    def new(cls) -> "JobFolder":
        """It is made only by `filling`."""
        return cls(os.path.join(data_folder("python"), os.urandom(6).hex()))

    @property
    def id(self) -> str:
        return os.path.basename(self.path)

    @property
    def out(self) -> str:
        return os.path.join(self.path, OUT)

    @contextmanager
    def filling(self, keep: str | None) -> Iterator[str]:
        """Yields the folder for the inputs. If the block fails, nothing is left."""
        try:
            try:
                _remove_orphans(root := os.path.dirname(self.path))
                os.makedirs(root, exist_ok=True)
                for path in (self.path, self.out, os.path.join(self.path, IN)):
                    os.mkdir(path, 0o700)
                owner = {"host": socket.gethostname(), "pid": os.getpid(), "started": time.time()}
                label = {"version": VERSION, "keep": keep, "folder": working_folder(), **owner}
                write_json(os.path.join(self.path, _LABEL), label)
                yield os.path.join(self.path, IN)
            except OSError as error:
                raise TruffleError(
                    f"Cannot write the job's inputs in {os.path.dirname(self.path)}: "
                    f"{error.strerror}. Nothing was started. %truffle results shows what is stored."
                ) from None
        except BaseException:
            self.remove()
            raise

    def label(self) -> dict[str, Any]:
        """Empty if it cannot be read."""
        with suppress(OSError, ValueError):
            return dict(json.loads(Path(self.path, _LABEL).read_bytes()))
        return {}

    def has_result(self) -> bool:
        return os.path.exists(os.path.join(self.out, RESULT))

    def read(self) -> Returned | None:
        """None if the process did not live to save a result."""
        try:
            result = json.loads(Path(self.out, RESULT).read_bytes())
        except (OSError, ValueError):
            return None
        if result["version"] > VERSION:
            return Returned(problem="A newer Truffle stored this result. Upgrade to load it.")
        loaded, unloaded = values.read(self.out, result.get("files", ()))
        known = ("lost", "changed", "deleted", "state", "error", "problem")
        alone = [each["names"][0] for each in result.get("files", ()) if len(each["names"]) == 1]
        return Returned(
            loaded, unloaded=unloaded, alone=alone, **{k: result[k] for k in known if k in result}
        )

    def size(self) -> int:
        total = 0
        for path in Path(self.path).rglob("*"):
            with suppress(OSError):
                total += path.stat().st_size if path.is_file() else 0
        return total

    def remove_inputs(self) -> None:
        _on_a_thread(lambda: shutil.rmtree(os.path.join(self.path, IN), ignore_errors=True))

    def remove_values(self) -> None:
        def remove() -> None:
            with suppress(OSError):
                for path in Path(self.out).glob("*.pickle"):
                    path.unlink()

        _on_a_thread(remove)

    def remove(self) -> None:
        with suppress(OSError):  # First, so that what stays cannot pass for a result.
            os.remove(os.path.join(self.out, RESULT))
        shutil.rmtree(self.path, ignore_errors=True)


def _on_a_thread(remove: Callable[[], object]) -> None:
    """Freeing a gigabyte takes a good part of a second."""
    threading.Thread(target=remove, name="truffle-remove", daemon=True).start()


def all_folders(root: str | None = None) -> list[JobFolder]:
    return [JobFolder(str(path)) for path in Path(root or data_folder("python")).glob("*")]


def is_orphan(label: dict[str, Any]) -> bool:
    """Whether the process that made it has ended."""
    return label.get("host") == socket.gethostname() and not psutil.pid_exists(label["pid"])


@cache
def _remove_orphans(root: str) -> None:
    """Once in a process: what a crashed kernel left of its jobs that were not kept."""
    for folder in all_folders(root):
        if is_orphan(label := folder.label()) and not label["keep"]:
            folder.remove()
