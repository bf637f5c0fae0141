"""The CPU and memory of whole trees. One scan, at most every two seconds, serves them all."""

import math
import threading
import time
import weakref
from dataclasses import dataclass

from truffle_magic.core.limits import MB
from truffle_magic.process.keeper.tree import Process, family
from truffle_magic.process.trees import Platform

INTERVAL = 2.0
_SHORTEST = 0.3  # CPU time is counted in ticks, so a shorter span is mostly noise.


@dataclass(frozen=True)
class TreeUsage:
    cpu: float
    """In cores."""
    memory: int
    """Resident bytes. What processes share counts once for each."""

    def __str__(self) -> str:
        size = self.memory / MB
        memory = f"{size / 1024:.1f} GB" if size >= 1000 else f"{size:.0f} MB"
        return f"CPU {self.cpu:.0%} · {memory}"


class Meter:
    """Follows the tree below `pid`, which began at `started`, for as long as it is referred to."""

    def __init__(self, pid: int, started: float) -> None:
        self.pid = pid
        self._usage: TreeUsage | None = None
        self._last = started, 0.0

    def read(self) -> TreeUsage | None:
        _scanner.serve(self)
        return self._usage

    def take(self, tree: list[Process]) -> None:
        now, (then, before) = time.time(), self._last
        if tree and now - then >= _SHORTEST:
            # The top is the keeper. It has the time of those that it reaped, but is not the job.
            seconds = sum(process.cpu_seconds() for process in tree)
            memory = sum(process.memory() for process in tree[1:] or tree)
            self._usage = TreeUsage(max(0.0, seconds - before) / (now - then), memory)
            self._last = now, seconds


class _Scanner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._meters: weakref.WeakSet[Meter] = weakref.WeakSet()
        self._scanned = -math.inf
        self._strangers: set[int] = set()
        """A shared server runs thousands of processes, and none of them ever joins a tree."""

    def serve(self, meter: Meter) -> None:
        if not self._lock.acquire(blocking=False):
            return
        try:
            if meter not in self._meters:
                self._meters.add(meter)
                self._strangers = set()
            if time.monotonic() - self._scanned >= INTERVAL:
                self._scanned = time.monotonic()
                self._scan()
        finally:
            self._lock.release()

    def _scan(self) -> None:
        pids = set(Platform.pids())
        found = {pid: p for pid in pids - self._strangers if (p := Platform.look_up(pid))}
        everything: list[Process] = list(found.values())
        for meter in list(self._meters):
            tree = family([found[meter.pid]], everything) if meter.pid in found else []
            meter.take(tree)
            pids.difference_update(process.pid for process in tree)
        self._strangers = pids


_scanner = _Scanner()
