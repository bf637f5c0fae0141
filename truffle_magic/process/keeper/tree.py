"""What a stop needs to know of processes, whichever platform tells it."""

import _signal as signal  # type: ignore[import-not-found]
import io
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Watch(Protocol):
        """Whoever wants the tree ended."""

        @property
        def deadline(self) -> float: ...

        def pause(self, seconds: float, /) -> object: ...

        def report_waiting(self, names: list[str]) -> None: ...

        def note(self, line: str) -> None: ...


_KILL_PATIENCE = 3.0  # Only another user's process, or one stuck in a driver, outlasts this.

# These would run their next command when their child ends.
SHELLS = {"ash", "bash", "csh", "dash", "fish", "ksh", "ksh93", "mksh", "sh", "tcsh", "zsh"}

# These pass a signal on, and a second SIGINT cuts a handler short. A sandbox's end kills.
WRAPPERS = {"bwrap", "codex", "dumb-init", "gtimeout", "timeout", "tini", "uv"}

# These carry another process's output, and end by themselves when it does.
RELAYS = {"awk", "cat", "cut", "gawk", "grep", "mawk", "pv", "rg", "sed", "tee", "tr", "ts"}


class Signals:
    """What a process does with signals, as masks, and whether it has yet to run a program."""

    def __init__(self, ignored: int, caught: int, *, forked: bool) -> None:
        self.ignored, self.caught, self.forked = ignored, caught, forked


class Process:
    """One reading of a process. Two readings of the same process are equal."""

    pid: int
    parent: int
    group: int
    session: int
    born: float
    name: str
    alive: bool
    still: bool
    """It is as suspended as it will get."""
    busy = False
    forked = False
    """It has not yet run a program of its own."""

    @classmethod
    def pids(cls) -> list[int]:
        raise NotImplementedError

    @classmethod
    def look_up(cls, pid: int) -> "Process | None":
        raise NotImplementedError

    def program(self) -> str:
        """The executable's name. For a script, `name` is the script's and this is its shell's."""
        raise NotImplementedError

    def executable(self) -> str:
        raise NotImplementedError

    def arguments(self) -> list[str]:
        raise NotImplementedError

    def age(self) -> float:
        """In seconds."""
        raise NotImplementedError

    def heap(self) -> bytes:
        """Empty where it may not be read."""
        return b""

    def environment(self) -> dict[str, str]:
        """As it was when the program started."""
        raise NotImplementedError

    def cpu_seconds(self) -> float:
        """Its own, and those of the children that it has reaped."""
        raise NotImplementedError

    def memory(self) -> int:
        """Resident bytes."""
        raise NotImplementedError

    def send(self, *numbers: int) -> None:
        """A reused pid gets nothing."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Process) and (self.pid, self.born) == (other.pid, other.born)

    def __hash__(self) -> int:
        return self.pid

    def now(self) -> "Process | None":
        """A new reading, or None if the process has ended."""
        current = self.look_up(self.pid)
        return current if current is not None and current == self and current.alive else None

    def ignores(self, number: int) -> bool:
        return False

    def catches(self, number: int) -> bool:
        return bool(number == signal.SIGINT)

    def dies_of(self, number: int) -> bool:
        """It is known not to ignore, catch or block that signal."""
        return False

    def input(self) -> str:
        """The pipe that is its standard input. Unless it is known, any process may feed a relay."""
        return "any" if self.name in RELAYS else ""

    def pipes(self, *, writing: bool) -> dict[int, str]:
        """The pipes that it has open for writing or for reading, by descriptor."""
        return {1: "any"} if writing and self.name not in RELAYS else {}

    def open_input(self) -> io.FileIO | None:
        """Another reader for its standard input, which does not block."""
        return None

    def suspend(self) -> None:
        self.send(signal.SIGSTOP)

    def interrupt(self) -> None:
        """Resume it, with the gentlest signal that it does not ignore."""
        choices = (n for n in (signal.SIGINT, signal.SIGTERM) if not self.ignores(n))
        self.send(next(choices, signal.SIGKILL), signal.SIGCONT)

    def kill(self) -> None:
        self.send(signal.SIGKILL)


class Tree:
    """The processes that a stop ends. None of them was born before `since`."""

    def __init__(self, platform: type[Process], since: float) -> None:
        self.since = since
        self.seen: set[Process] = set()
        """These stay in the tree after their parent has gone."""
        self._platform = platform
        # A shared server runs thousands of processes, so the older ones are read once a round.
        self.elders: set[int] = set()

    def select(self, processes: list[Process]) -> list[Process]:
        raise NotImplementedError

    def find(self, *, suspending: bool = False, killing: bool = False) -> list[Process]:
        """The living ones, parents first. The flags let a tree act on its groups at once."""
        # Newest first: those are the likeliest to fork and exit before they are read.
        pids = [pid for pid in reversed(self._platform.pids()) if pid not in self.elders]
        processes = [process for pid in pids if (process := self._platform.look_up(pid))]
        self.elders.update(process.pid for process in processes if process.born < self.since)
        tree = self.select([process for process in processes if process.born >= self.since])
        self.seen.update(tree)
        if suspending or killing:
            self.signal_groups(tree, killing=killing)
        return [process for process in tree if process.alive]

    def signal_groups(self, tree: list[Process], *, killing: bool) -> None:
        """Suspend or kill those process groups that hold nothing but `tree`."""

    def remains(self) -> bool:
        self.elders.clear()
        return bool(self.find() or self.find())  # One reading misses a fork that ends its parent.

    def arrivals(self) -> list[Process]:
        """Roots that have joined since the last call."""
        return []


def end_by_force(tree: Tree, watch: "Watch") -> list[str]:
    """Returns the names of those that could not be ended."""
    give_up = time.monotonic() + _KILL_PATIENCE
    while tree.remains():
        if time.monotonic() > give_up:
            return names_of(set(tree.find()))
        for process in tree.find(killing=True):
            process.kill()
        watch.pause(0.002)
    return []


def names_of(processes: set[Process]) -> list[str]:
    return sorted({process.name for process in processes})[:8]


def family(roots: list[Process], processes: list[Process]) -> list[Process]:
    """`roots` and those of `processes` that are below them, parents first."""
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process)
    below: dict[int, list[Process]] = {}
    found = roots[:]
    for process in found:
        # A parent younger than its child is a pid that was reused during the scan.
        if own := [child for child in children.pop(process.pid, ()) if child.born >= process.born]:
            below[process.pid] = own
            found += own
    lower = set(found[len(roots) :])
    ordered = [root for root in dict.fromkeys(roots) if root not in lower]
    for process in ordered:
        ordered += below.pop(process.pid, ())
    return ordered
