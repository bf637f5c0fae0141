"""Start a program, watch it and its owner, and end its tree when asked or orphaned.

The owner sends lines over the control socket, and gets lines of tab-separated words.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum: 5 ms.
import posix
import select
import sys
import time

from . import call_libc, read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .orphan import Orphan
    from .relay import Relay

END, DRAIN, WILL = b"end", b"drain", b"will"
ORPHAN_GRACE = 1.0  # Enough for EXIT traps. Only a job, which leaves a will, gets all its grace.
_QUICK = 0.01  # A command that has ended by then will need no stop.
_OWNER_POLL = 0.1
_PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    def __init__(self, owner_lives: "Callable[[], bool]", control: int, grace: float) -> None:
        self._owner_lives = owner_lives
        self.control = control
        self.grace = grace
        self.child = 0
        self.status: int | None = None
        self.cause = ""
        self.deadline = float("inf")
        self.has_children = False
        self.may_drain = False
        self.hurried = False
        self.killed_late = False
        self.sources: list[int] = []
        """The owner's ends of the output, until the program's end has been told."""
        self.relay: Relay | None = None
        self.orphan: Orphan | None = None
        self._will = self._unread = b""
        self._wakeups, self._wake = posix.pipe()
        posix.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def pause(self, seconds: float, *readers: int) -> list[int]:
        """Wait for news, take it in, and return those of `readers` that have data."""
        poll = select.poll()
        for reader in (self._wakeups, self.control, *readers):
            if reader >= 0:
                poll.register(reader, select.POLLIN)
        ready = [reader for reader, _ in poll.poll(max(0, min(seconds, _OWNER_POLL)) * 1000)]
        if self._wakeups in ready and set(posix.read(self._wakeups, 4096)) - {signal.SIGCHLD}:
            self.stop("signalled", self.grace)
        if self.control in ready:
            self._obey(read(self.control))
        # Not the socket's end: a forked worker of the owner keeps that open.
        if not self._owner_lives():
            self._carry_on_alone()
        self.reap()
        return [reader for reader in readers if reader in ready]

    def wake(self) -> None:
        """End a pause, from another thread."""
        posix.write(self._wake, bytes([signal.SIGCHLD]))

    def stop(self, cause: str, grace: float) -> None:
        self.cause = self.cause or cause
        self.deadline = min(self.deadline, time.monotonic() + grace)

    def report_waiting(self, names: list[str]) -> None:
        self.tell("waiting", self.deadline, *names)

    def note(self, line: str) -> None:
        self.tell("note", line)

    def tell(self, *words: object) -> None:
        line = "\t".join(" ".join(str(word).split()) for word in words) + "\n"
        try:
            posix.write(self.control, line.encode(errors="replace"))
        except OSError:
            return  # Nobody listens.

    def _obey(self, orders: bytes) -> None:
        if not orders:
            self.control = -1
        *lines, self._unread = (self._unread + orders).split(b"\n")
        for order, _, detail in (line.partition(b" ") for line in lines):
            if order == END:
                self.hurried |= not float(detail)
                self.stop("stopped", float(detail))
            elif order == DRAIN:
                self.may_drain = True
            elif order == WILL:
                self._will = detail

    def _carry_on_alone(self) -> None:
        self.may_drain = True
        self.stop("stopped", self.grace if self._will else min(self.grace, ORPHAN_GRACE))
        sources, self.sources = self.sources, []
        if sources and (self._will or self.relay):  # Unread, a relay would never finish.
            from .orphan import Orphan

            grace = self.deadline - time.monotonic()
            self.orphan = Orphan(self._will, sources, apart=bool(self.relay), grace=grace)

    def reap(self) -> bool:
        """Returns whether any child is left."""
        try:
            while (ended := posix.waitpid(-1, posix.WNOHANG))[0]:
                if ended[0] == self.child and self.status is None:
                    code = posix.waitstatus_to_exitcode(ended[1])
                    self.status = code if code >= 0 else 128 - code
            self.has_children = True
        except ChildProcessError:
            self.has_children = False
        return self.has_children


def main() -> None:
    keep(sys.argv[1:], lambda: posix.getppid() == int(sys.argv[2]))


def keep(arguments: list[str], owner_lives: "Callable[[], bool]") -> None:
    system, _, control, output, terminal, apart, grace, timeout, *argv = arguments
    keeper = Keeper(owner_lives, int(control), float(grace))
    is_server = keeper.control < 0
    time_limit = time.monotonic() + float(timeout)
    if is_server:
        _leave_session()
    else:
        keeper.sources = [end for end in dict.fromkeys(map(int, (output, terminal))) if end >= 0]
        for descriptor in (keeper.control, *keeper.sources):
            posix.set_inheritable(descriptor, False)
    if int(apart):
        from .relay import Relay

        keeper.relay = Relay(keeper.wake)
    if system == "linux":
        call_libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    keeper.pause(0)
    if not keeper.cause:
        (_spawn if int(terminal) < 0 else _spawn_at_terminal)(keeper, argv)
    _silence(0, 1)
    keeper.pause(min(_QUICK, time_limit - time.monotonic()))
    if keeper.status is None:
        _prepare_to_stop(keeper, system)
    while keeper.status is None and not keeper.cause:
        keeper.pause(time_limit - time.monotonic())
        if keeper.status is None and time.monotonic() >= time_limit:
            keeper.stop("timeout", keeper.grace)
    if cause := keeper.cause or ("ended" if is_server else ""):
        keeper.stop(cause, keeper.grace)
        _end_tree(keeper, system, spare_detached=False)
    status = keeper.status
    if status is None or (cause and status == 128 + signal.SIGPIPE and not is_server):
        status = 128 + signal.SIGINT  # It never started, or SIGPIPE stood in for SIGINT.
    _silence(2)
    if keeper.relay:
        keeper.relay.flush()
        while not keeper.relay.flushed:
            keeper.pause(_OWNER_POLL)
    keeper.sources = []
    if keeper.orphan:
        keeper.orphan.conclude(status, cause, killed=keeper.killed_late)
    lingers = not cause and (keeper.has_children or (system != "linux" and _in_use(keeper)))
    keeper.tell("exit", status, cause or ("lingering" if lingers else "ended"))
    if lingers:
        _linger(keeper, system, {int(output), int(terminal)} - {-1})
    posix._exit(status)


def _leave_session() -> None:
    try:
        posix.setsid()
    except PermissionError:
        return  # The owner has already put us in a session or group of our own.


def _spawn(keeper: Keeper, argv: list[str]) -> None:
    # An idle kernel ignores SIGINT, which would be inherited. The group keeps `kill 0` from us.
    defaults = set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP}
    try:
        keeper.child = posix.posix_spawnp(
            argv[0], argv, posix.environ, setpgroup=0, setsigdef=defaults
        )
    except OSError as error:
        print(f"Cannot run {argv[0]}: {error.strerror}.", file=sys.stderr, flush=True)
        keeper.status = 127 if isinstance(error, FileNotFoundError) else 126


def _spawn_at_terminal(keeper: Keeper, argv: list[str]) -> None:
    """`argv` begins with the terminal's name, which becomes this session's /dev/tty."""
    import fcntl
    import termios

    terminal = posix.open(argv[0], posix.O_RDWR)
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    _spawn(keeper, argv[1:])
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    try:
        if keeper.child:
            posix.tcsetpgrp(terminal, keeper.child)
            posix.killpg(keeper.child, signal.SIGCONT)  # In case it has read too soon.
    except OSError:
        return  # It has ended already.


def _silence(*streams: int) -> None:
    """Let go of standard streams, so that the other end sees when the program closes them."""
    null = posix.open("/dev/null", posix.O_RDWR)
    for stream in streams:
        posix.dup2(null, stream)


def _in_use(keeper: Keeper) -> bool:
    """Whether the program's process group still has members. Signal 0 delivers nothing."""
    try:
        posix.killpg(keeper.child, 0)
    except OSError:
        return False
    return True


def _prepare_to_stop(keeper: Keeper, system: str) -> None:
    """Import all that a stop needs while we wait anyway."""
    from . import ending, own_tree  # noqa: F401

    own_tree.OwnTree(system, keeper.reap, spare_detached=False)


def _end_tree(keeper: Keeper, system: str, *, spare_detached: bool) -> None:
    from .ending import end_by_force, end_gently
    from .own_tree import OwnTree

    tree = OwnTree(system, keeper.reap, spare_detached=spare_detached)
    try:
        if (late := end_gently(tree, keeper)) and not keeper.hurried:
            keeper.killed_late = True
            keeper.tell("overdue", *late)
    finally:
        if survivors := end_by_force(tree, keeper):
            keeper.tell("survivors", *survivors)
    keeper.reap()


def _linger(keeper: Keeper, system: str, outputs: set[int]) -> None:
    """Stay with background processes: discard their output, and end them with the owner."""
    swept = False
    while keeper.has_children or (system != "linux" and _in_use(keeper)):
        ready = keeper.pause(_OWNER_POLL, *(outputs if keeper.may_drain else ()))
        outputs -= {output for output in ready if not read(output)}
        if keeper.cause and not swept:
            # A stop that crossed with the shell's exit comes before DRAIN, and spares nothing.
            _end_tree(keeper, system, spare_detached=keeper.may_drain)
            swept = True
            keeper.tell("swept")
        if swept and not (outputs and keeper.may_drain):
            return  # Until then, a detached process would die of SIGPIPE without us.
