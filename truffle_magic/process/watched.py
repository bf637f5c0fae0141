"""A tree under a keeper, as its owner sees it. Linux and macOS."""

import fcntl
import os
import select
import signal
import socket
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress

from truffle_magic.core.work import Waiting
from truffle_magic.process import tether
from truffle_magic.process.exit import Exit
from truffle_magic.process.forking import start_keeper
from truffle_magic.process.keeper.main import DRAIN, END, WILL
from truffle_magic.process.keeper.relay import Splitter
from truffle_magic.process.launch import Launch
from truffle_magic.process.terminal import Keyboard, open_terminal
from truffle_magic.process.trees import Trees, could_not_end, killed_late

# Large, because each read may have to wait 5 ms for the GIL while another cell computes.
_PIPE_BYTES = 1 << 20
_STRAGGLER_SECONDS = 0.05  # For the likes of `exec > >(tee log)` to finish after the shell.

Write = Callable[[bytes, bytes, bytes], object]
"""Takes all output, and under `apart` what of it is standard output and standard error."""


class _Control:
    """The socket to the keeper, which closes with its last reference.

    Closed outright, its number could be reused under an `end` in another thread, and `end` may
    take no lock.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        end.setblocking(False)
        weakref.finalize(self, end.close).atexit = False


class WatchedTree:
    def __init__(
        self,
        launch: Launch,
        *,
        grace: float,
        timeout: float | None,
        tty: bool,
        stdin: bool,
        apart: bool,
    ) -> None:
        self.waiting: Waiting | None = None
        self.notes: tuple[str, ...] = ()
        self.keyboard: Keyboard | None = None
        self.lingering = False
        """After `pump`: the shell has left processes running."""
        self.abandoned = False
        """After `pump`: its keeper was killed."""
        self._stopped = False
        self._splitter = Splitter() if apart else None
        self._terminal, argv = -1, launch.argv
        with ExitStack() as theirs, ExitStack() as ours:
            near, far = socket.socketpair()
            ours.enter_context(near)
            theirs.enter_context(far)
            ordinary = launch.ordinary_terminal
            self._output, sink = open_terminal(ordinary=ordinary) if tty else _open_pipe()
            ours.callback(os.close, self._output)
            theirs.callback(os.close, sink)
            if stdin:
                self._terminal, device = (self._output, sink) if tty else open_terminal()
                if not tty:
                    os.set_blocking(self._output, False)
                    ours.callback(os.close, self._terminal)
                    theirs.callback(os.close, device)
                self.keyboard = Keyboard(self._terminal, device, self._output)
                ours.callback(self.keyboard.close)
                argv = [os.ttyname(device), *argv]
            self._sources = {self._output, self._terminal} - {-1}
            self._keeper = start_keeper(
                tether.arguments(
                    argv,
                    grace=grace,
                    timeout=timeout,
                    control=far.fileno(),
                    output=self._output,
                    terminal=self._terminal,
                    apart=apart,
                ),
                script=sink if ordinary else theirs.enter_context(launch.script_file()).fileno(),
                sink=sink,
                cwd=launch.cwd,
                env={"TERM": "xterm-256color", **launch.env} if tty else launch.env,
                passed=(far.fileno(), *self._sources),
            )
            ours.pop_all()
        self._control: _Control | None = _Control(near)
        self._descriptor = near.fileno()
        self.pid = self._keeper.pid

    def end(self, grace: float) -> None:
        self._stopped = True
        self._order(END + b" %r" % float(grace))

    def bequeath(self, will: bytes) -> None:
        """If this process dies, the keeper gives the tree all its grace, and carries out `will`."""
        self._order(WILL + b" " + will)

    def pump(self, write: Write) -> Exit:
        """Pass on the output until the shell has exited or, after a stop, the tree is gone."""
        try:
            status, cause = self._follow(write)
            self._read_rest(write, _STRAGGLER_SECONDS if cause == "lingering" else 0)
            stopped = self._stopped  # Even if the stop crossed with the shell's own exit.
            self.lingering = cause == "lingering" and not stopped
        finally:
            self._order(DRAIN if self.lingering else END + b" 0")
            if self.keyboard:
                self.keyboard.close()
            for source in self._sources:
                os.close(source)
            if not self.lingering:
                self._control = None
                self._keeper.wait()
        if cause == "signalled":
            self.notes += ("The command was ended by a signal from outside the notebook.",)
            status = status or 128 + signal.SIGTERM
        return Exit(status, stopped=stopped, timed_out=cause == "timeout")

    def release(self, on_swept: Callable[[], object]) -> None:
        """Stay with its background processes. Calls `on_swept` once only detached ones are left."""
        if self._control:
            poll = select.poll()
            poll.register(self._descriptor, select.POLLIN)
            while poll.poll() and (data := _read(self._descriptor)) and b"swept" not in data:
                pass
            self._control = None
        on_swept()
        self._keeper.wait()

    def _order(self, order: bytes) -> None:
        if control := self._control:
            with suppress(OSError):  # The keeper has finished.
                control.socket.send(order + b"\n")

    def _follow(self, write: Write) -> tuple[int, str]:
        poll = select.poll()
        for descriptor in (*self._sources, self._descriptor):
            poll.register(descriptor, select.POLLIN)
        unread = b""
        while True:
            for descriptor, _ in poll.poll():
                if descriptor in self._sources:
                    if self._pass_on(descriptor, write) is None:
                        poll.unregister(descriptor)
                    continue
                if not (data := _read(self._descriptor)):
                    return self._end_without_keeper(), "ended"
                *lines, unread = (unread + data).split(b"\n")
                for line in lines:
                    match line.decode().split("\t"):
                        case ["exit", status, cause]:
                            return int(status), cause
                        case ["waiting", deadline, *names]:
                            self.waiting = Waiting(tuple(names), float(deadline)) if names else None
                        case ["note", note]:
                            self.notes += (note,)
                        case ["overdue", *names]:
                            self.notes += (killed_late(names),)
                        case ["survivors", *names]:
                            self.notes += (could_not_end(names),)

    def _pass_on(self, source: int, write: Write) -> int | None:
        """Returns how many bytes were read, or None if `source` has ended."""
        if self.keyboard:
            self.keyboard.output_under_way = True
        if len(self._sources) == 1:
            piped, typed = _read(source), b""
            ended = piped == b""
        else:
            # Their order is unknown. An echo goes before what follows it, and a prompt goes last.
            typed = _read(self._terminal) or b""
            piped = _read(self._output)
            ended = source == self._output and piped == b""
        lines, newline, prompt = typed.rpartition(b"\n")
        data, out, err = piped or b"", b"", b""
        if self._splitter:
            data, out, err = self._splitter.split(data)
        if data or typed:
            write(lines + newline + data + prompt, out, err)
        if self.keyboard:
            self.keyboard.note_output(bool(data or typed))
        return None if ended else len(piped or b"") + len(typed)

    def _read_rest(self, write: Write, patience: float) -> None:
        """Take what is in the pipe. A background process may keep it open, or keep it full."""
        poll = select.poll()
        poll.register(self._output, select.POLLIN)
        until, room = time.monotonic() + patience, 2 * _PIPE_BYTES
        while room > 0 and poll.poll(max(0, until - time.monotonic()) * 1000):
            if (size := self._pass_on(self._output, write)) is None:
                break
            room -= size
        while room > 0 and self.keyboard and (size := self._pass_on(self._terminal, write)):
            room -= size

    def _end_without_keeper(self) -> int:
        """End what a killed keeper left. Until it is reaped, its session's id stays ours."""
        self.abandoned = True
        left = Trees()
        left.add(self.pid)
        self.notes += tuple(left.end(lambda: 0))
        self.notes += ("The process that watched over the command died, which ended the command.",)
        code = self._keeper.wait()
        return 128 - code if code < 0 else code or 1


def _read(descriptor: int) -> bytes | None:
    """Empty at the end, and None if there is nothing yet."""
    try:
        return os.read(descriptor, _PIPE_BYTES)
    except BlockingIOError:
        return None
    except OSError:  # How a terminal, or a socket with unread orders, says that it has ended.
        return b""


def _open_pipe() -> tuple[int, int]:
    output, sink = os.pipe()
    with suppress(AttributeError, OSError):  # Linux only, and subject to a quota.
        fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return output, sink
