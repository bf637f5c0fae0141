"""The one way to end processes: gently first, then by force.

The gentle part suspends the tree, and interrupts it in the order that lets every handler finish
and no script go on.
"""

import _signal as signal  # type: ignore[import-not-found]
import io
import sys
import time

assert sys.platform != "win32"

from .clients import CLIENTS, Clients
from .tree import RELAYS, SHELLS, WRAPPERS, Process, Tree, family, names_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .tree import Watch

    Heard = Callable[[Process], bool]

_HELD = SHELLS | WRAPPERS | {name for name, client in CLIENTS.items() if client.held}
_FREEZE_PATIENCE = 0.1
_QUIET = 0.15  # A shorter wait is not worth a countdown.
_FLUSH = 0.2  # For a relay to pass on what is left after its input has ended.
_ANSWER = 0.4  # For a shell to enter the prelude's trap.
_LAST_TRAPS = 0.4  # For EXIT traps, once what they were waiting for has been killed.
_FIRST_SUBSTITUTION_FD = 60  # Bash numbers the pipes of <(...) from 63 down.


def end_gently(tree: Tree, watch: "Watch", heard: "Heard | None" = None) -> list[str]:
    """Returns the names of those that it was waiting for, if the deadline came first."""
    # Each round leaves alone what its handlers start, and the next round takes that on.
    while tree.remains():
        late = _Round(tree, watch).run(heard)
        if time.monotonic() >= watch.deadline:
            return late
        heard = None
    return []


class _Round:
    def __init__(self, tree: Tree, watch: "Watch") -> None:
        self.tree = tree
        self.watch = watch
        self.started = time.monotonic()
        self.clients = Clients(watch)
        self.programs: dict[Process, str] = {}
        self.living: set[Process] = set()
        self.awaited: list[str] = []
        self.relays: dict[Process, set[Process]] = {}
        """Left running, with the processes that write to each or may need it to save."""
        self.held: dict[Process, set[Process]] = {}
        """Left suspended, with the processes below each."""
        self.ending_unasked: set[Process] = set()
        self.flushing: dict[Process, float] = {}
        self.asked: dict[Process, float] = {}
        """Shells that were sent to the prelude's trap and have not entered it."""
        self.inputs: dict[io.FileIO, set[Process]] = {}
        """Our own ends of the pipes within the tree, with the readers of each."""

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self.watch.deadline

    def run(self, heard: "Heard | None") -> list[str]:
        try:
            self.tree.arrivals()  # They are part of the whole.
            self._take_on(self._freeze(), heard)
            while self.living and not self.overdue:
                if roots := [root for root in self.tree.arrivals() if root not in self.programs]:
                    self._take_on(self._freeze(roots))
                self._step()
            late = self.awaited if self.living else []
            self.clients.release()
            if self.held:
                for process in set(self.tree.find()) - self.held.keys() - self.relays.keys():
                    process.kill()
                until = time.monotonic() + _LAST_TRAPS
                while self.living and time.monotonic() < until:
                    self._step()
            return late
        finally:
            for pipe in self.inputs:
                pipe.close()

    def _freeze(self, roots: list[Process] | None = None) -> list[Process]:
        """Suspend the tree, so that it neither forks nor moves on while it is judged."""

        def find(suspending: bool = False) -> list[Process]:
            found = self.tree.find(suspending=suspending)
            return family([p for p in found if p in roots], found) if roots else found

        seen: set[Process] = set()
        give_up = time.monotonic() + _FREEZE_PATIENCE
        while True:
            found = find(suspending=True)
            moving = [process for process in found if process not in seen or not process.still]
            for process in moving:
                process.suspend()
            seen.update(found)
            if found and not moving and len(found) == len(find()):
                return found
            if not found or time.monotonic() > give_up:
                return found
            time.sleep(0.0002)

    def _take_on(self, frozen: list[Process], heard: "Heard | None" = None) -> None:
        programs = {process: process.program() for process in frozen}
        self.programs.update(programs)
        clients = self.clients.take_on(programs)
        self.living.update(frozen)
        self._find_relays(frozen)
        self._hold_back(frozen)
        for process in reversed(frozen):
            if process in self.held or process in clients:
                continue
            has_heard = heard and heard(process) and process.catches(signal.SIGINT)
            if has_heard or process in self.relays:
                process.send(signal.SIGCONT)
            else:
                process.interrupt()
        self.clients.stop(clients)  # Last, since it waits for a scheduler's answer.

    def _step(self) -> None:
        self._advance()
        self.clients.follow_up()
        waited = time.monotonic() - self.started
        awaited = names_of(self.living - self.held.keys() - self.relays.keys())
        if waited > _QUIET and awaited != self.awaited:
            self.awaited = awaited
            self.watch.report_waiting(awaited)
        hurry = self._drain() or self.overdue
        self.watch.pause(0.001 if hurry else min(0.0005 + waited / 10, 0.02))
        self.living = set(filter(self._is_living, self.living))

    def _find_relays(self, frozen: list[Process]) -> None:
        writers: dict[str, set[Process]] = {}
        readers: dict[str, set[Process]] = {}
        for process in frozen:
            if pipe := process.input():
                readers.setdefault(pipe, set()).add(process)
        for process in frozen if readers else ():
            for pipe in process.pipes(writing=True).values():
                writers.setdefault(pipe, set()).add(process)
        for pipe in readers.keys() & writers.keys():
            relays = {p for p in readers[pipe] if {self.programs[p], p.name} & RELAYS}
            self.relays.update({relay: writers[pipe] - {relay} for relay in relays})
            # Stand in for the readers, or their end would break a handler that prints.
            has_room = len(self.inputs) < 256  # Reading /proc needs descriptors too.
            if has_room and (ours := next(iter(readers[pipe])).open_input()):
                self.inputs[ours] = readers[pipe]

    def _hold_back(self, frozen: list[Process]) -> None:
        by_pid = {process.pid: process for process in frozen}
        self.held.update({p: set() for p in frozen if self.programs[p] in _HELD})
        for process in set(frozen) - self.relays.keys():
            above = process
            while above.parent in by_pid:
                above = by_pid[above.parent]
                if above in self.held:
                    self.held[above].add(process)
        self.ending_unasked |= {
            p for p in frozen if self.programs[p] in CLIENTS and self.held.get(p)
        }
        for process in set(frozen) - self.held.keys() - self.relays.keys():
            if self.programs[process] in CLIENTS:
                continue
            if process.ignores(signal.SIGINT) and (owners := self._owners(process, by_pid)):
                self.relays[process], self.flushing[process] = owners, 0

    def _owners(self, process: Process, by_pid: dict[int, Process]) -> set[Process]:
        """Those above it that handle SIGINT. Workers ignore it so that their parent can save."""
        owners = set()
        while (above := by_pid.get(process.parent)) and above not in self.held:
            if above.catches(signal.SIGINT):
                owners.add(above)
            process = above
        return owners

    def _drain(self) -> bool:
        """Discard what is in the pipes that nobody else reads. True if there was anything."""
        running = self.living - self.held.keys()
        unread = [pipe for pipe, readers in self.inputs.items() if readers.isdisjoint(running)]
        return sum(len(pipe.read(1 << 20) or b"") for pipe in unread) > 0

    def _is_living(self, process: Process) -> bool:
        if (current := process.now()) is None:
            return False
        # Caught just before an exec, it took the signal as its old self, and lost it.
        was_shell = self.programs[process] in SHELLS
        replaced = process.forked > current.forked or (was_shell and process.name != current.name)
        if replaced and not current.ignores(signal.SIGURG):  # Unless a trap did the exec.
            _kill_quietly(current)
        return True

    def _advance(self) -> None:
        now = time.monotonic()
        for relay, writers in list(self.relays.items()):
            unfed = writers.isdisjoint(self.living)
            if unfed and now > self.flushing.setdefault(relay, now + _FLUSH):
                del self.relays[relay]
                relay.interrupt()
        self._check_asked(now)
        for process, below in list(self.held.items()):
            if below.isdisjoint(self.living):
                del self.held[process]
                self._resume(process, now)

    def _resume(self, process: Process, now: float) -> None:
        if process in self.ending_unasked:
            process.send(signal.SIGCONT)  # A signal as it winds up can deadlock salloc.
            return
        if self.programs[process] not in SHELLS:
            process.interrupt()
            return
        # A trap would only run after `rm -r "$(interrupted)/x"` had; a fatal signal comes first.
        substituting = any(2 < fd < _FIRST_SUBSTITUTION_FD for fd in process.pipes(writing=False))
        # A subshell has no trap, though just after its fork it still has the handler.
        if process.catches(signal.SIGURG) and not (substituting or process.forked):
            self.asked[process] = now
            process.send(signal.SIGURG, signal.SIGCONT)
        else:
            _end_shell(process)

    def _check_asked(self, now: float) -> None:
        late = [shell for shell, since in self.asked.items() if now - since > 0.005]
        everything = self.tree.find() if late else []
        for shell in late:
            # Read after the scan: if the trap has not begun, none of these children is its own.
            current = shell.now()
            if current is None or current.ignores(signal.SIGURG):
                del self.asked[shell]
            elif now - self.asked[shell] > _ANSWER and not current.busy:
                del self.asked[shell]
                _end_shell(current)
            else:
                for child in family([shell], everything):
                    if child not in self.programs:  # It was being forked as the stop came.
                        _kill_quietly(child)


def _kill_quietly(process: Process) -> None:
    """Its shell still lives, and would print "Killed" after SIGKILL, but says nothing of these."""
    quiet = (number for number in (signal.SIGPIPE, signal.SIGINT) if process.dies_of(number))
    process.send(next(quiet, signal.SIGKILL), signal.SIGCONT)


def _end_shell(shell: Process) -> None:
    """Send a fatal signal that scripts do not trap. Bash still runs its EXIT trap."""
    # Shells print nothing when a child dies of SIGPIPE. With an EXIT trap, bash catches both.
    trapped = shell.catches(signal.SIGPIPE) and not shell.catches(signal.SIGVTALRM)
    numbers = (signal.SIGVTALRM,) if trapped else (signal.SIGPIPE, signal.SIGVTALRM)
    shell.send(next((n for n in numbers if not shell.ignores(n)), signal.SIGKILL), signal.SIGCONT)
