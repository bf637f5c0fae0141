"""The process that stands in for the kernel as a kept job's owner, and is nobody's child.

It runs the job under an ordinary keeper, writes the log and the state, and takes orders from any
reader. If it is killed, the keeper ends the tree, so that a lost job does not run on unseen.
"""

import errno
import os
import pickle
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.process import prompts, spawn
from truffle_magic.process.exit import LOST, Exit
from truffle_magic.process.keeper import NO_RECORD
from truffle_magic.process.keeper.log import Log
from truffle_magic.process.keeper.messages import Decoder, encode
from truffle_magic.process.kept import files, stored
from truffle_magic.process.kept.link import LOCK, Listener
from truffle_magic.process.kept.stored import Record, State
from truffle_magic.process.logs import users_log
from truffle_magic.process.spec import CommandSpec, cannot_start
from truffle_magic.process.trees import Trees

if sys.platform == "win32":
    from truffle_magic.process.windows import Supervised
else:
    from truffle_magic.process.supervised import Supervised

_ATTENTIVE_SECONDS = 0.05
_REPLACE_SECONDS = 2.0
_RESERVE = b" " * 4096


def main() -> None:
    # If its sender was killed, this raises, and nothing has started.
    path, record, spec, own_files, spawn.SYSTEM = pickle.load(sys.stdin.buffer)
    if sys.platform != "win32":
        if os.fork():
            os._exit(0)
        os.setsid()
    try:
        listener = _claim(path, record)
    except OSError as error:
        sys.exit(
            f"Cannot keep a job in {os.path.dirname(path)}: {error.strerror or error}. Set "
            "JUPYTER_DATA_DIR to a writable folder, on a disk that has locks and sockets."
        )
    if listener is None:
        return _answer(stored.TAKEN)
    try:
        holder = Holder(record, listener, spec, own_files)
    except (TruffleError, OSError) as error:
        _give_back(path)
        sys.exit(str(cannot_start(error) if isinstance(error, OSError) else error))
    _answer(stored.STARTED)
    threading.Thread(target=stored.prune_if_due, args=[os.path.dirname(path)]).start()
    return holder.run()


def _claim(path: str, record: Record) -> Listener | None:
    """Make the whole folder under another name. Of all who try, one can then move it into place."""
    os.makedirs(root := os.path.dirname(path), 0o700, exist_ok=True)
    os.chdir(draft := tempfile.mkdtemp(prefix=stored.DRAFT, dir=root))
    try:
        listener = Listener()
        with open(_create(stored.RECORD), "wb") as file:
            file.write(stored.encode(record))
            file.flush()
            os.fsync(file.fileno())  # After a power cut, it must read as lost and not as damaged.
        os.close(_create(stored.LOG))
        os.chdir(root)  # Windows cannot rename a process's working folder.
        os.rename(draft, path)
        os.chdir(path)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return None
        raise
    if stored.latest(root, record.folder, record.name)[1] == path:
        return listener
    _give_back(path)  # The number was free only because its run has been pruned.
    return None


def _give_back(path: str) -> None:
    os.chdir(os.path.dirname(path))
    stored.remove(path)


def _create(name: str) -> int:
    return os.open(name, os.O_RDWR | os.O_CREAT, 0o600)


def _pinned(folder: str) -> str:
    """A path to it that holds after a rename. While it is open, no other folder gets its inode."""
    with suppress(OSError):
        if os.path.isdir(path := f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}"):
            return path
    return folder


def _answer(word: bytes) -> None:
    with suppress(OSError):  # Whoever asked has been killed since.
        os.write(1, word)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(null, stream)


class Holder:
    """Its working folder is the job's own."""

    def __init__(
        self, record: Record, listener: Listener, spec: CommandSpec, own_files: set[str]
    ) -> None:
        self._record, self._listener = record, listener
        self._lock = threading.RLock()
        self._readers: dict[socket.socket, Decoder] = {}
        self._state, self._told = State(), b""
        self._doomed = self._stopping = False
        self._project, self._own_files = _pinned(record.folder), own_files
        self._before = {path: files.last_write(self._project, path) for path in record.makes}
        self._notes: list[str] = []
        self._copy = users_log(spec.log, spec.limits) if spec.log else None
        self._logs = []
        for name in [stored.LOG, stored.STDOUT, stored.STDERR] if record.apart else [stored.LOG]:
            self._logs.append(Log(record.head, record.tail, counted=True))
            self._logs[-1].create(name)
        self._tree = Supervised(spec, NO_RECORD)  # If this process is killed, the job may save.
        for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(number, self._give_up)
        self._publish(pid=self._tree.pid)

    def run(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()
        ending = self._tree.pump(self._write, self._publish)
        if self._tree.abandoned:
            Trees.marked(self._record.id).end(lambda: 0)
        self._conclude(LOST if self._doomed or self._tree.abandoned else ending)
        self._tree.release(lambda: self._publish(lingering=False))

    def _give_up(self, *_: object) -> None:
        """The machine is shutting down, most likely. Whatever the job then says, it is not done."""
        self._doomed = True
        self._tree.leave()

    def _write(self, *parts: bytes) -> None:
        for log, part in zip(self._logs, parts, strict=False):
            log.write(part)
        if self._copy:
            self._copy.write(parts[0])

    def _conclude(self, ending: Exit) -> None:
        now, log = time.time(), self._logs[0]
        for each in self._logs:
            each.flush()
        made: files.Stamps = {}
        if not (ending.status or ending.stopped or ending.timed_out):
            ending, made = self._check_makes(ending)
        if self._copy:
            self._copy.finish(ending.footer)
        with self._lock:
            # Saved before the footer is written, so that no reader takes that for output.
            news = {"exit": asdict(ending), "ended": now, "size": log.size, "made": made}
            self._update(lingering=self._tree.lingering, **news)
            log.finish(ending.footer)
            self._publish()

    def _check_makes(self, ending: Exit) -> tuple[Exit, files.Stamps]:
        for path, before in self._before.items():
            now = files.last_write(self._project, path)
            if now and now == before:
                self._notes.append(
                    f"{path} is from before this run. Delete it, or touch it in the script."
                )
            if now in ("", before):
                return Exit(1, reason=f"it exited with 0, but did not write {path}"), {}
        return ending, files.stamps(self._project, self._record.makes, self._own_files)

    def _update(self, **news: Any) -> None:
        waiting = None if self._state.exit or "exit" in news else self._tree.waiting
        deadline = waiting.deadline if waiting else None
        copied = [self._copy.problem] if self._copy and self._copy.problem else []
        state = replace(
            self._state,
            status=self._tree.status,
            stopping=self._stopping,
            waiting_for=list(waiting.names) if waiting else [],
            deadline=deadline,
            notes=[*self._logs[0].notes, *copied, *self._tree.notes, *self._notes],
            **news,
        )
        if state != self._state:
            self._state = state
            with suppress(OSError):
                _save(stored.encode(state))

    def _publish(self, **news: Any) -> None:
        with self._lock:
            self._update(**news)
            keyboard = self._tree.keyboard
            prompt = keyboard.prompt(self._last_line) if keyboard else prompts.Prompt()
            asked = asdict(prompt if prompt.waiting else prompts.Prompt(secret=prompt.secret))
            line = encode({"state": asdict(self._state), "prompt": asked})
            if line != self._told:
                self._told = line
                for reader in self._readers:
                    _send(reader, line)

    def _last_line(self) -> str:
        return prompts.last_line(self._logs[0].end(prompts.END_BYTES))

    def _serve(self) -> None:
        selector = selectors.DefaultSelector()
        selector.register(self._listener.socket, selectors.EVENT_READ)
        beat = 0.0
        while True:
            # A timeout's countdown is news too, and nothing announces it.
            attentive = self._readers and (self._stopping or self._record.stdin)
            seconds = _ATTENTIVE_SECONDS if attentive else 1
            for key, _ in selector.select(seconds):
                with self._lock, suppress(OSError):
                    if isinstance(key.fileobj, socket.socket) and key.fileobj in self._readers:
                        self._hear(key.fileobj, selector)
                    else:
                        self._admit(self._listener.accept(), selector)
            self._publish()
            if time.monotonic() >= beat:
                beat = time.monotonic() + stored.HEARTBEAT_SECONDS
                with suppress(OSError):
                    os.utime(LOCK)

    def _admit(self, reader: socket.socket, selector: selectors.BaseSelector) -> None:
        reader.setblocking(False)
        self._readers[reader] = Decoder()
        selector.register(reader, selectors.EVENT_READ)
        _send(reader, self._told)

    def _hear(self, reader: socket.socket, selector: selectors.BaseSelector) -> None:
        data = b""
        with suppress(OSError):
            data = reader.recv(1 << 16)
        with suppress(ValueError):
            for order in self._readers[reader].feed(data):
                with suppress(TruffleError):
                    self._obey(order)
        if not data:
            del self._readers[reader]
            selector.unregister(reader)
            reader.close()

    def _obey(self, order: object) -> None:
        match order:
            case {"end": int(grace) | float(grace)}:
                self._stopping = True
                self._tree.end(grace)
            case {"line": str(text)} if keyboard := self._tree.keyboard:
                self._told = b""  # The next prompt may read just like this one.
                keyboard.type(text.encode(), self._last_line())


def _send(reader: socket.socket, line: bytes) -> None:
    """A reader that has stopped listening is cut off, and connects again when it wakes."""
    with suppress(OSError):
        if reader.send(line) == len(line):
            return
    with suppress(OSError):
        reader.shutdown(socket.SHUT_WR)


def _save(state: bytes) -> None:
    """Into space that was taken earlier: a full disk is a likely reason for a job's end."""
    with open(_create("reserve"), "wb") as file:
        file.write(state)
        file.truncate()
    give_up = time.monotonic() + _REPLACE_SECONDS
    while True:
        try:
            os.replace("reserve", stored.STATE)
            break
        except PermissionError:  # On Windows, while a reader has it open.
            if time.monotonic() > give_up:
                raise
            time.sleep(0.005)
    with open(_create("reserve"), "wb") as file:
        file.write(_RESERVE)
