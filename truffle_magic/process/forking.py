"""Starts keepers. From the second on they are forked, which is many times quicker. Linux only."""

import itertools
import marshal
import os
import select
import signal
import socket
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from truffle_magic.process import landlock, tether
from truffle_magic.process.keeper import forker as program

_INHERITED = (b"Umask", b"Uid", b"Gid", b"Groups", b"Cap", b"NoNewPrivs", b"Cpus_allowed:")
_FOR_PYTHON = ("LD_", "LC_", "LANG")
_SECONDS_TO_ANSWER = 5.0

_starts = itertools.count()
_forker: "_Forker | None" = None


def start_keeper(
    arguments: list[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    script: int,
    sink: int,
    passed: Sequence[int],
) -> "subprocess.Popen[bytes] | _Forked":
    """`passed` are the descriptors that `arguments` name."""
    global _forker
    if next(_starts) and tether.SYSTEM == "linux" and not landlock.writable.get():
        try:
            if (forker := _forker) is None or forker.inheritance != _inheritance():
                forker = _forker = _Forker()
            if forked := forker.fork(arguments, cwd, env, script, sink, passed):
                return forked
        except (OSError, AttributeError):  # It was killed, or this Linux has no pidfd.
            dismiss_forker()
    return landlock.fenced(
        lambda: subprocess.Popen(
            tether.keeper_argv(arguments),
            stdin=script,
            stdout=sink,
            stderr=sink,
            cwd=cwd,
            env=env,
            pass_fds=passed,
            start_new_session=True,
        )
    )


def dismiss_forker() -> None:
    """It ends with the last of its keepers."""
    global _forker
    _forker = None


class _Forker:
    def __init__(self) -> None:
        self.inheritance = _inheritance()
        # It outlasts many cells, so it must not hold a key that one of them had set.
        self._env = {name: v for name, v in os.environ.items() if name.startswith(_FOR_PYTHON)}
        with ExitStack() as theirs, ExitStack() as ours:
            theirs.callback(os.close, owner := os.pidfd_open(os.getpid()))
            self.requests, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
            ours.enter_context(self.requests).settimeout(_SECONDS_TO_ANSWER)
            passed = owner, theirs.enter_context(far).fileno()
            process = subprocess.Popen(
                [*tether.keeper_module_argv(program.__name__), *map(str, passed)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=self._env,
                pass_fds=passed,
                start_new_session=True,
            )
            ours.pop_all()
        weakref.finalize(self, _end, process, self.requests).atexit = False

    def fork(
        self,
        arguments: list[str],
        cwd: str,
        env: Mapping[str, str],
        script: int,
        sink: int,
        passed: Sequence[int],
    ) -> "_Forked | None":
        removed = map(os.fsencode, self._env.keys() - env.keys())
        changes: dict[bytes, bytes | None] = dict.fromkeys(removed)
        for name, value in env.items() - self._env.items():
            changes[os.fsencode(name)] = os.fsencode(value)
        if len(request := marshal.dumps((tuple(passed), arguments, changes))) > program.MAX_REQUEST:
            return None
        with ExitStack() as undo:
            # With the dot, this fails for a folder that may not be entered.
            undo.callback(os.close, folder := os.open(os.path.join(cwd, "."), os.O_PATH))
            pid, handles, _, _ = socket.recv_fds(self.requests, 32, 2)
            if len(handles) < 2:
                raise ChildProcessError
            os.set_inheritable(handles[0], False)
            spare = undo.enter_context(socket.socket(fileno=handles[1]))
            forked = _Forked(int(pid), handles[0], self)
            socket.send_fds(spare, [request], [folder, script, sink, *passed], socket.MSG_NOSIGNAL)
        self.order(program.SPARE)
        return forked

    def order(self, order: bytes) -> None:
        with suppress(OSError):
            self.requests.send(order, socket.MSG_NOSIGNAL)


class _Forked:
    def __init__(self, pid: int, handle: int, forker: _Forker) -> None:
        self.pid, self._handle = pid, handle
        self._close = weakref.finalize(self, os.close, handle)
        self._close.atexit = False
        self._forker: _Forker | None = forker

    def wait(self) -> int:
        """Its status is unknown, and matters only if it was killed."""
        if forker := self._forker:
            ended = select.poll()
            ended.register(self._handle, select.POLLIN)
            ended.poll()
            self._close()
            forker.order(b"%d" % self.pid)
            self._forker = None
        return -signal.SIGKILL


def _end(process: subprocess.Popen[bytes], requests: socket.socket) -> None:
    requests.close()
    process.kill()  # In a fork of this process, Popen finds no such child, and sends nothing.
    process.wait()


def _inheritance() -> object:
    """What a child gets from this thread, but for its folder and its environment."""
    with open("/proc/thread-self/status", "rb", 0) as status:
        lines = [line for line in status.read().splitlines() if line.startswith(_INHERITED)]
    with open("/proc/self/limits", "rb", 0) as limits, open("/proc/self/cgroup", "rb", 0) as group:
        return os.getpid(), os.getpriority(os.PRIO_PROCESS, 0), lines, limits.read(), group.read()
