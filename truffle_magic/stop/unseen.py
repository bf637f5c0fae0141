"""Finds the children that `births` cannot see: a bare fork's, or a C library's. Linux only."""

import os
import threading

from truffle_magic.process.trees import Platform, Trees
from truffle_magic.stop import births
from truffle_magic.stop.clock import process_clock


class Unseen:
    """Those that the current thread starts from now on."""

    def __init__(self) -> None:
        self._thread, self._since = threading.get_native_id(), process_clock()
        self._earlier = _children_of(self._thread)

    def add_to(self, trees: Trees) -> None:
        born = _children_of(self._thread) - self._earlier
        for pid in () if self._thread in births.starting else born - births.seen:
            # A thread that ends leaves its children, however old, to another thread.
            if (process := Platform.look_up(pid)) and process.born >= self._since:
                trees.add(pid)


def _children_of(thread: int) -> set[int]:
    try:
        listing = os.open(f"/proc/self/task/{thread}/children", os.O_RDONLY)
    except OSError:
        return set()
    try:
        pids = b""
        while more := os.read(listing, 4096):
            pids += more
        return set(map(int, pids.split()))
    finally:
        os.close(listing)
