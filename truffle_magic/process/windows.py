"""A command on Windows, as `supervised` has it elsewhere. A job object is its supervisor."""

import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

assert sys.platform == "win32"

import _winapi
import msvcrt

import psutil

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.work import Waiting
from truffle_magic.process import prompts
from truffle_magic.process.exit import INTERRUPTED, Exit
from truffle_magic.process.keeper.windows import JobObject
from truffle_magic.process.spec import CommandSpec, input_file
from truffle_magic.process.trees import Trees

_CREATE_SUSPENDED = 0x4
_PIPE_BYTES = 1 << 20
_POLL_SECONDS, _IDLE_SECONDS = 0.005, 0.1
_SILENCE = 0.3  # After which an unfinished line may be a prompt.
_CTRL_D = b"\x04"

Write = Callable[[bytes, bytes, bytes], object]


class Supervised:
    """The command ends at once if this process dies, so there is no `record` to save."""

    def __init__(self, spec: CommandSpec, record: str = "") -> None:
        assert spec.launch
        if spec.tty:
            raise TruffleError("Windows has no terminal to give a command. Leave out --tty.")
        self.notes: tuple[str, ...] = ()
        self.status, self.lingering, self.abandoned = "", False, False
        self.keyboard: Keyboard | None = None
        self._stopped, self._grace, self._deadline = False, spec.limits.grace, math.inf
        self._time_limit = time.monotonic() + (spec.timeout or math.inf)
        self._trees, self._job = Trees(), JobObject()
        launch = spec.launch
        self._is_server = launch.requests is not None
        with ExitStack() as theirs, ExitStack() as ours:
            ours.callback(self._job.close)
            pipes = [_open_pipe() for _ in range(2 if spec.apart else 1)]
            self._sources = [source for source, _ in pipes]
            for source, sink in pipes:
                ours.callback(os.close, source)
                theirs.callback(os.close, sink)
            if spec.stdin:
                script, keys = _open_pipe()
                theirs.callback(os.close, script)
                self.keyboard = Keyboard(keys, launch.input + b"\0")
                ours.callback(self.keyboard.close)
            elif launch.requests is not None:
                script = launch.requests
            else:
                script = theirs.enter_context(input_file(launch.input)).fileno()
            # Suspended, so that it starts nothing before it is in the job.
            self._shell = subprocess.Popen(
                launch.argv,
                stdin=script,
                stdout=pipes[0][1],
                stderr=pipes[-1][1],
                cwd=launch.cwd,
                env=launch.env,
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
            )
            ours.callback(self._shell.kill)
            self.pid = self._shell.pid
            self._job.add(self.pid)
            psutil.Process(self.pid).resume()
            ours.pop_all()

    @property
    def waiting(self) -> Waiting | None:
        return self._trees.waiting

    def end(self, grace: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._stopped = True

    def leave(self) -> None:
        self.end(self._grace)

    def pump(self, write: Write, on_news: Callable[[], object] = lambda: None) -> Exit:
        """Pass on the output until the shell has exited or, after a stop, the tree is gone."""
        self._follow(write, lambda: self._shell.poll() is not None or self._is_due())
        status = self._shell.returncode
        timed_out = status is None and not self._stopped
        if timed_out or self._is_server:
            self._deadline = min(self._deadline, time.monotonic() + self._grace)
        was_ended = timed_out or self._stopped or self._is_server
        if was_ended:
            self._end_tree(write)
        self._pass_on(write)
        if self.keyboard:
            self.keyboard.close()
        self.lingering = not was_ended and bool(self._job.pids())
        if status is None:
            status = INTERRUPTED.status
        return Exit(status, stopped=self._stopped, timed_out=timed_out)

    def release(self, on_gone: Callable[[], object]) -> None:
        """Stay with its background processes, and discard their output."""
        if self.lingering:
            self._follow(lambda *_: None, lambda: self._stopped or not self._job.pids())
            self._end_tree(lambda *_: None)
        self._job.close()
        for source in self._sources:
            os.close(source)
        on_gone()

    def _is_due(self) -> bool:
        return self._stopped or time.monotonic() >= self._time_limit

    def _end_tree(self, write: Write) -> None:
        def end() -> None:
            while pids := self._job.pids():  # A handler may leave an orphan.
                for pid in pids:
                    self._trees.add(pid)
                self.notes += tuple(self._trees.end(lambda: self._deadline))
                if set(pids) & set(self._job.pids()):
                    return

        # On another thread, since a full pipe would block a process that is saving.
        ender = threading.Thread(target=end, daemon=True)
        ender.start()
        self._follow(write, lambda: not ender.is_alive())

    def _follow(self, write: Write, is_over: Callable[[], bool]) -> None:
        """It polls, since Windows cannot wait for a pipe and a process at once."""
        heard = time.monotonic()
        while not is_over():
            if self._pass_on(write):
                heard = time.monotonic()
            else:
                time.sleep(min(_POLL_SECONDS + (time.monotonic() - heard) / 20, _IDLE_SECONDS))

    def _pass_on(self, write: Write) -> bool:
        echo = self.keyboard.take_echo() if self.keyboard else b""
        out = _available(self._sources[0])
        err = _available(self._sources[1]) if self._sources[1:] else b""
        if echo or out or err:
            write(echo + out + err, out, err)
        if self.keyboard and (out or err):
            self.keyboard.note_output()
        return bool(out or err)


class Keyboard:
    """As `terminal.Keyboard`, on a pipe. That does not show a read, so a prompt's manner must."""

    def __init__(self, keys: int, script: bytes) -> None:
        self._keys = keys
        self._writer = ThreadPoolExecutor(1)  # A write blocks while nothing reads.
        self._writer.submit(os.write, keys, script)
        self._lock = threading.Lock()
        self._echo, self._is_open = b"", True
        self._quiet_from = math.inf

    def note_output(self) -> None:
        self._quiet_from = time.monotonic()

    def take_echo(self) -> bytes:
        with self._lock:
            echo, self._echo = self._echo, b""
        return echo

    def prompt(self, last_line: Callable[[], str]) -> prompts.Prompt:
        if not self._is_open:
            return prompts.Prompt()
        text = last_line()
        asks = prompts.is_a_question(text) or text.rstrip().endswith((":", ">"))
        waiting = asks and time.monotonic() > self._quiet_from + _SILENCE
        return prompts.Prompt(text, prompts.names_a_secret(text), waiting)

    def type(self, line: bytes, prompt: str) -> None:
        text = line.removesuffix(_CTRL_D) if line.endswith(_CTRL_D) else line + b"\n"
        with self._lock:
            if not self._is_open:
                raise prompts.ended_error()
            self._echo += b"\n" if prompts.names_a_secret(prompt) else text
            self._quiet_from = math.inf
            self._writer.submit(os.write, self._keys, text)
        if line.endswith(_CTRL_D):
            self.close()

    def close(self) -> None:
        with self._lock:
            if self._is_open:
                self._is_open = False
                self._writer.submit(os.close, self._keys)
                self._writer.shutdown(wait=False)


def _open_pipe() -> tuple[int, int]:
    source, sink = _winapi.CreatePipe(None, _PIPE_BYTES)
    return msvcrt.open_osfhandle(source, os.O_RDONLY), msvcrt.open_osfhandle(sink, 0)


def _available(source: int) -> bytes:
    with suppress(OSError):  # Every writer has gone.
        size = _winapi.PeekNamedPipe(msvcrt.get_osfhandle(source), 0)[0]
        if isinstance(size, int) and size:
            return os.read(source, size)
    return b""
