"""The supervisor of a command on this machine: it starts the program, and ends its tree."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum: 5 ms.
import posix
import select
import sys
import time

assert sys.platform != "win32"

from . import KEEPER, call_libc, read
from .messages import encode_exit
from .supervisor import Supervisor, silence

_QUICK = 0.01  # A command that has ended by then will need no stop.
_PR_SET_CHILD_SUBREAPER = 36


class Keeper(Supervisor):
    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self.child = 0
        self.status: int | None = None
        self.has_children = False
        self.killed_late = False

    def pause(self, seconds: float, *readers: int) -> list[int]:
        """Wait for news, take it in, and return those of `readers` that have data."""
        ready = self.poll(seconds, dict.fromkeys(readers, select.POLLIN))
        self.reap()
        return [reader for reader in readers if reader in ready]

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

    def has_leftovers(self) -> bool:
        if self.has_children or self.system == "linux":
            return self.has_children
        try:
            posix.killpg(self.child, 0)  # Signal 0 only asks whether the group has members.
        except OSError:
            return False
        return True


def main() -> None:
    keeper = Keeper(sys.argv[1:])
    outputs, relay = set(keeper.sources), None
    if keeper.is_server:
        _leave_session()
    if keeper.apart:
        from .relay import Relay

        relay = Relay(keeper.wake)
    if keeper.system == "linux":
        call_libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    else:
        posix.environ[KEEPER.encode()] = b"%d" % posix.getpid()
    _run_program(keeper)
    cause = keeper.cause or ("ended" if keeper.is_server else "")
    if cause:
        keeper.stop(cause, keeper.grace)
        _end_tree(keeper, spare_detached=False)
    status = keeper.status
    if status is None or (cause and status == 128 + signal.SIGPIPE and not keeper.is_server):
        status = 128 + signal.SIGINT  # It never started, or SIGPIPE stood in for SIGINT.
    silence(2)
    if relay:
        relay.flush()
        while not relay.flushed:
            keeper.pause(1)
    keeper.conclude(status, cause, killed=keeper.killed_late)
    lingers = not cause and keeper.has_leftovers()
    keeper.send(encode_exit(status, "lingering" if lingers else cause or "ended"))
    if lingers:
        _linger(keeper, outputs)
    posix._exit(status)


def _run_program(keeper: Keeper) -> None:
    """Returns once it has exited, or must be stopped."""
    keeper.pause(0)
    if not keeper.cause:
        spawn = _spawn if keeper.terminal < 0 else _spawn_at_terminal
        spawn(keeper, keeper.argv)
    silence(0, 1)
    keeper.pause(min(_QUICK, keeper.time_limit - time.monotonic()))
    if keeper.status is None:
        _prepare_to_stop(keeper)
    while keeper.status is None and not keeper.cause:
        keeper.pause(keeper.time_limit - time.monotonic())
        if keeper.status is None and time.monotonic() >= keeper.time_limit:
            keeper.stop("timeout", keeper.grace)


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


def _prepare_to_stop(keeper: Keeper) -> None:
    """Import all that a stop needs while we wait anyway, and before an upgrade replaces it."""
    from . import ending, orphan, own_tree  # noqa: F401

    own_tree.OwnTree(keeper.system, keeper.reap, spare_detached=False)


def _end_tree(keeper: Keeper, *, spare_detached: bool) -> None:
    from .ending import end_gently
    from .own_tree import OwnTree
    from .tree import end_by_force

    tree = OwnTree(keeper.system, keeper.reap, spare_detached=spare_detached)
    try:
        if (late := end_gently(tree, keeper)) and not keeper.hurried:
            keeper.killed_late = True
            keeper.tell("overdue", *late)
    finally:
        if survivors := end_by_force(tree, keeper):
            keeper.tell("survivors", *survivors)
    keeper.reap()


def _linger(keeper: Keeper, outputs: set[int]) -> None:
    """Stay with background processes: discard their output, and end them with the owner."""
    swept = False
    while keeper.has_leftovers():
        ready = keeper.pause(1, *(outputs if keeper.may_drain else ()))
        outputs -= {output for output in ready if not read(output)}
        if keeper.cause and not swept:
            # A stop that crossed with the shell's exit comes before "drain", and spares nothing.
            _end_tree(keeper, spare_detached=keeper.may_drain)
            swept = True
            keeper.tell("gone")
        if swept and not (outputs and keeper.may_drain):
            return  # Until then, a detached process would die of SIGPIPE without us.
