"""The keeper's own tree. On Linux, being a subreaper keeps all of it below the keeper."""

import _signal as signal  # type: ignore[import-not-found]
import posix
import sys

assert sys.platform != "win32"

from . import KEEPER
from .tree import Process, Tree, family

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def platform_of(system: str) -> type[Process]:
    if sys.platform == "linux" and system == "linux":
        from .procfs import LinuxProcess

        return LinuxProcess
    from .portable import PortableProcess

    return PortableProcess


class OwnTree(Tree):
    def __init__(self, system: str, has_children: "Callable[[], bool]", *, spare_detached: bool):
        platform = platform_of(system)
        self._pid, self._session = posix.getpid(), posix.getsid(0)
        me = platform.look_up(self._pid)
        super().__init__(platform, since=me.born if me else 0)
        self._has_children = has_children
        self._spare_detached = spare_detached
        self._is_subreaper = system == "linux"
        self._is_all_below = self._is_subreaper and not spare_detached

    def select(self, processes: list[Process]) -> list[Process]:
        others = [process for process in processes if process.pid != self._pid]
        roots = [p for p in others if self._pid in (p.parent, p.session) or p in self.seen]
        if not self._is_subreaper:
            roots += [p for p in others if p.environment().get(KEEPER) == str(self._pid)]
        tree = family(roots, others)
        if not self._spare_detached:
            return tree
        # What left on purpose: by `setsid`, as tmux and daemons do, or by `nohup`.
        detached = [p for p in tree if p.session != self._session or p.ignores(signal.SIGHUP)]
        spared = set(family(detached, tree))
        return [process for process in tree if process not in spared]

    def remains(self) -> bool:
        self.elders.clear()
        return self._has_children() if self._is_all_below else super().remains()

    def signal_groups(self, tree: list[Process], *, killing: bool) -> None:
        """Reaches even what forks and exits faster than /proc can be read.

        A child that we have not reaped keeps its group's id from being reused.
        """
        children = [p for p in tree if p.parent == self._pid and self._is_all_below]
        groups = {p.group for p in children if self._session == self._pid or p.group == p.pid}
        for group in groups - {self._pid}:
            try:
                posix.killpg(group, signal.SIGKILL if killing else signal.SIGSTOP)
            except OSError:
                continue
