"""One entry in the record of what ran, from which export, replay and resume work."""

import time
from dataclasses import dataclass, field
from typing import Literal


@dataclass(eq=False)
class Execution:
    by: Literal["user", "agent", "undo", "redo"]
    source: str = ""
    """As it was typed."""
    cell: str | None = None
    """None for a call of the ``python`` tool, and where the front end sends no ids."""
    outcome: Literal["success", "failed", "stopped"] = "success"
    finished: int = 0
    """Unless it succeeded, how many of its statements ran to their end."""
    python: str = ""
    """Given only where `source` cannot be read without the kernel, as ``cd data`` cannot."""
    facts: set[str] = field(default_factory=set)
    """``figure`` and ``table``: it showed one. ``pyplot``: that was loaded. ``unknown``: it was
    stored without facts. ``recorded``: a replay ran it in place of a cell.
    Of an undo, ``whole``: it was given no name. ``clean``: nothing stayed.
    """
    turn: str = ""
    """The turn that ran it, or that it undid or redid."""
    restored: dict[str, Literal["rebound", "edited", "removed"]] = field(default_factory=dict)
    """What an undo or a redo did to each variable."""
    files: list[str] = field(default_factory=list)
    """The files that an undo or a redo put back."""
    kernel: str = ""
    at: int = field(default_factory=time.time_ns)
    """Orders the record, and tells a saved entry from all others."""
