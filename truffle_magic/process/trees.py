"""End processes that have no keeper, such as those of Python code, as a keeper would."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable

from truffle_magic.core.work import Waiting
from truffle_magic.process.keeper.tree import Process, Tree, end_by_force, family

if sys.platform == "win32":
    from truffle_magic.process.keeper.windows import WindowsProcess, end_gently
else:
    from truffle_magic.process.keeper.ending import end_gently

if sys.platform == "linux":
    from truffle_magic.process.keeper.procfs import LinuxProcess

    Platform = LinuxProcess
elif sys.platform == "win32":
    Platform = WindowsProcess
else:
    from truffle_magic.process.keeper.portable import PortableProcess

    Platform = PortableProcess

MARK = "TRUFFLE_TREES"
_FEW_ROOTS = 64


class Trees:
    """Processes that this one started directly, and all that they start."""

    def __init__(self) -> None:
        self.env = {MARK: os.urandom(8).hex()}
        """Add this to each child's environment, so that its orphans are still found."""
        self.waiting: Waiting | None = None
        self.roots: set[Process] = set()
        self.sessions: set[int] = set()
        self.since = math.inf
        """When the first was born, by the platform's clock."""
        self._prune_at = _FEW_ROOTS
        self._ending = threading.Lock()

    @classmethod
    def marked(cls, mark: str) -> "Trees":
        """Those that have this mark in their environment, whoever started them."""
        trees = cls()
        trees.env, trees.since = {MARK: mark}, 0
        return trees

    @classmethod
    def in_session(cls, leader: int) -> "Trees":
        """What a process has left behind. Its pid is not reused while its session has members."""
        trees = cls()
        trees.sessions, trees.since = {leader}, 0
        return trees

    def remain(self) -> bool:
        return bool(_Stop(self, lambda: 0, lambda pid: False).find())

    def add(self, pid: int) -> None:
        """Call it right after the birth. It takes no lock, so it is safe anywhere."""
        root = Platform.look_up(pid)
        self.since = min(self.since, root.born if root else 0)
        if root:
            self.roots.add(root)
        if len(self.roots) > self._prune_at:
            self.roots.difference_update([root for root in self.roots.copy() if not root.now()])
            self._prune_at = _FEW_ROOTS + 2 * len(self.roots)

    def end(
        self,
        deadline: Callable[[], float],
        *,
        spare: Callable[[int], bool] = lambda pid: False,
        heard: Callable[[Process], bool] | None = None,
    ) -> list[str]:
        """Block until they are gone, without reaping any, and return notes for the user.

        `deadline` gives the `time.monotonic` at which force is used, which may move earlier.
        A pid for which `spare` is true is left alone with its tree, except for what was itself
        added. Those for which `heard` is true have just had SIGINT, and get no second one.
        """
        if self.since == math.inf:
            return []
        with self._ending:
            stop = _Stop(self, deadline, spare)
            try:
                late = end_gently(stop, stop, heard)
            finally:
                survivors = end_by_force(stop, stop)
                self.waiting = None
        notes = [killed_late(late)] if late and deadline() >= stop.promised else []
        notes += stop.notes
        return [*notes, could_not_end(survivors)] if survivors else notes


class _Stop(Tree):
    def __init__(
        self, trees: Trees, deadline: Callable[[], float], spare: Callable[[int], bool]
    ) -> None:
        super().__init__(Platform, trees.since)
        self.promised = deadline()
        self.notes: list[str] = []
        self._trees = trees
        self._deadline = deadline
        self._spare = spare
        self._announced: set[Process] = set()

    def select(self, processes: list[Process]) -> list[Process]:
        added = self._trees.roots.copy()
        roots = [process for process in processes if process in added]
        sessions = self._trees.sessions | {root.pid for root in roots}
        mark = self._trees.env[MARK]
        strays = [
            p for p in processes if p in self.seen or p.session in sessions or _is_marked(p, mark)
        ]
        tree = family([p for p in roots + strays if p.pid != os.getpid()], processes)
        spared = [process for process in tree if self._spare(process.pid)]
        left_alone = set(family(spared, [process for process in tree if process not in added]))
        return [process for process in tree if process not in left_alone]

    def arrivals(self) -> list[Process]:
        before, self._announced = self._announced, self._trees.roots.copy()
        return list(self._announced - before)

    @property
    def deadline(self) -> float:
        return self._deadline()

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def note(self, line: str) -> None:
        self.notes.append(line)

    def report_waiting(self, names: list[str]) -> None:
        self._trees.waiting = Waiting(tuple(names), self.deadline) if names else None


def _is_marked(process: Process, mark: str) -> bool:
    """What Slurm starts on this host inherits the mark too, but is stopped through Slurm."""
    env = process.environment()
    if env.get(MARK) != mark:
        return False
    return all(env.get(name) == os.environ.get(name) for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))


def killed_late(names: list[str]) -> str:
    return (
        f"Killed {', '.join(names)} at the end of the grace period. "
        "Set a longer grace if it needs more time."
    )


def could_not_end(names: list[str]) -> str:
    return (
        f"Could not end {', '.join(names)}: another user's process, or one stuck in a device. "
        f"End it with {'Task Manager' if sys.platform == 'win32' else 'sudo kill'}."
    )
