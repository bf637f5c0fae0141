"""A command under its supervisor, on any backend, as its owner sees it. Linux and macOS."""

import fcntl
import os
import select
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

assert sys.platform != "win32"

from truffle_magic.core.work import Waiting
from truffle_magic.process import keeper, landlock, spawn
from truffle_magic.process.detached import Detached, is_vs_codes_kernel
from truffle_magic.process.exit import OUT_OF_REACH, SIGNALLED, Exit
from truffle_magic.process.keeper.messages import Decoder, encode
from truffle_magic.process.keeper.relay import Splitter
from truffle_magic.process.spec import CommandSpec, input_file
from truffle_magic.process.terminal import Keyboard, open_terminal
from truffle_magic.process.trees import Trees, could_not_end, killed_late

# Large, because each read may have to wait 5 ms for the GIL while another cell computes.
_PIPE_BYTES = 1 << 20
_STRAGGLER_SECONDS = 0.05  # For the likes of `exec > >(tee log)` to finish after the shell.
_UNFOLLOWED = "The process that followed the command died, so nobody knows how the command ended."

Write = Callable[[bytes, bytes, bytes], object]
"""Takes all output, and under `apart` what of it is standard output and standard error."""


class _Control:
    """The socket to the supervisor, which closes with its last reference.

    Closed outright, its number could be reused under an `end` in another thread, and `end` may
    take no lock.
    """

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        end.setblocking(False)
        weakref.finalize(self, end.close).atexit = False


class Supervised:
    """`record` makes it a job, which gets all its grace if this process dies."""

    def __init__(self, spec: CommandSpec, record: str = "") -> None:
        assert spec.launch
        self.waiting: Waiting | None = None
        self.notes: tuple[str, ...] = ()
        self.status = "starting" if spec.on else ""
        self.keyboard: Keyboard | None = None
        self.lingering = False
        """After `pump`: the shell has left processes running."""
        self.abandoned = False
        """After `pump`: its supervisor was killed."""
        self._is_remote, self._stopped, self._if_lost = bool(spec.on), False, ""
        self._splitter = Splitter() if spec.apart else None
        self._news = Decoder()
        launch, tty = spec.launch, spec.tty and not spec.on
        self._terminal, argv = -1, launch.argv
        env = {**launch.env, keeper.ORPHAN_RECORD: record}
        if tty:
            env.setdefault("TERM", "xterm-256color")
        with ExitStack() as theirs, ExitStack() as ours:
            near, far = socket.socketpair()
            ours.enter_context(near)
            theirs.enter_context(far)
            ordinary = launch.ordinary_terminal
            self._output, sink = open_terminal(ordinary=ordinary) if tty else _open_pipe()
            ours.callback(os.close, self._output)
            theirs.callback(os.close, sink)
            if spec.stdin:
                self._terminal, device = (self._output, sink) if tty else open_terminal()
                if not tty:
                    os.set_blocking(self._output, False)
                    ours.callback(os.close, self._terminal)
                    theirs.callback(os.close, device)
                self.keyboard = Keyboard(self._terminal, device, self._output)
                ours.callback(self.keyboard.close)
                argv = [os.ttyname(device), *argv]
            self._sources = {self._output, self._terminal} - {-1}
            source = sink if ordinary else launch.requests
            if launch.requests is not None:
                near.send(encode(["serve"]))
            elif source is None:
                source = theirs.enter_context(input_file(launch.input)).fileno()
            arguments = keeper.arguments(
                spawn.SYSTEM,
                os.getpid(),
                argv,
                grace=spec.limits.grace,
                timeout=spec.timeout,
                control=far.fileno(),
                output=self._output,
                terminal=self._terminal,
                apart=spec.apart,
            )

            def start(command_line: list[str]) -> subprocess.Popen[bytes] | Detached:
                return (Detached if is_vs_codes_kernel() else subprocess.Popen)(
                    command_line,
                    stdin=source,
                    stdout=sink,
                    stderr=sink,
                    cwd=launch.cwd,
                    env=env,
                    pass_fds=(far.fileno(), *self._sources),
                    start_new_session=True,
                )

            if spec.on:  # The fence is for this machine's files.
                remote = spawn.module_argv(f"{__package__}.backends.remote")
                self._process = start([*remote, *arguments])
            else:
                self._process = landlock.fenced(lambda: start(spawn.keeper_argv(arguments)))
            ours.pop_all()
        self._control: _Control | None = _Control(near)
        self._descriptor = near.fileno()
        self.pid = self._process.pid

    def end(self, grace: float) -> None:
        self._stopped = True
        self._order("end", float(grace))

    def leave(self) -> None:
        """This machine is shutting down, which need not end a kept job on another."""
        self._process.terminate()

    def pump(self, write: Write, on_news: Callable[[], object] = lambda: None) -> Exit:
        """Pass on the output until the shell has exited or, after a stop, the tree is gone."""
        try:
            ending, left_some = self._follow(write, on_news)
            self._read_rest(write, _STRAGGLER_SECONDS if left_some else 0)
            stopped = self._stopped  # Even if the stop crossed with the shell's own exit.
            self.lingering = left_some and not stopped
        finally:
            if self.lingering:
                self._order("drain")
            else:
                self._order("end", 0)
            if self.keyboard:
                self.keyboard.close()
            for source in self._sources:
                os.close(source)
            if not self.lingering:
                self._control = None
                self._process.wait()
        return replace(ending, stopped=ending.stopped or stopped)

    def release(self, on_gone: Callable[[], object]) -> None:
        """Stay with its background processes. Calls `on_gone` once only detached ones are left."""
        if self._control:
            poll = select.poll()
            poll.register(self._descriptor, select.POLLIN)
            while poll.poll() and (data := _read(self._descriptor)):
                if ["gone"] in self._news.feed(data):
                    break
            self._control = None
        on_gone()
        self._process.wait()

    def _order(self, *words: object) -> None:
        if control := self._control:
            with suppress(OSError):  # The supervisor has finished.
                control.socket.send(encode(words))

    def _follow(self, write: Write, on_news: Callable[[], object]) -> tuple[Exit, bool]:
        """Returns how it ended, and whether it has left processes running."""
        poll = select.poll()
        for descriptor in (*self._sources, self._descriptor):
            poll.register(descriptor, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                if descriptor in self._sources:
                    if self._pass_on(descriptor, write) is None:
                        poll.unregister(descriptor)
                    continue
                data = _read(self._descriptor)
                if not data:
                    return self._end_unsupervised(), False
                for kind, *details in self._news.feed(data):
                    if kind == "exit":
                        return self._ending(*details), details[1] == "lingering"
                    self._take(kind, details)
                on_news()

    def _take(self, kind: str, details: list[Any]) -> None:
        match kind, details:
            case "waiting", [seconds, names]:
                self.waiting = Waiting(tuple(names), time.monotonic() + seconds) if names else None
            case "overdue", names:
                self.notes += (killed_late(names),)
            case "survivors", names:
                self.notes += (could_not_end(names),)
            case "note", [line]:
                self.notes += (line,)
            case "status", [text]:
                self.status = text
            case "if_lost", [line]:
                self._if_lost = line

    def _ending(self, status: int, cause: str, remote: dict[str, Any] | None = None) -> Exit:
        if remote:
            return Exit(**remote)
        if cause == "signalled":
            self.notes += (SIGNALLED,)
            status = status or 128 + signal.SIGTERM
        return Exit(status, timed_out=cause == "timeout")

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

    def _end_unsupervised(self) -> Exit:
        self.abandoned = True
        if self._is_remote:
            self.notes += (f"{_UNFOLLOWED} {self._if_lost}".strip(),)
            return OUT_OF_REACH
        self.notes += tuple(Trees.in_session(self.pid).end(lambda: 0))
        self.notes += ("The process that watched over the command died, which ended the command.",)
        code = self._process.wait()
        return Exit(128 - code if code < 0 else code or 1)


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
    if sys.platform == "linux":
        with suppress(OSError):  # It is subject to a quota.
            fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return output, sink
