"""A kept job, as any kernel or terminal sees it: files to read, and a socket for orders."""

import math
import os
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.work import Waiting
from truffle_magic.process import prompts
from truffle_magic.process.command import Running
from truffle_magic.process.exit import LOST, Exit
from truffle_magic.process.keeper.log import GAP, LogReader
from truffle_magic.process.keeper.messages import Decoder, encode
from truffle_magic.process.kept import stored
from truffle_magic.process.kept.files import Stamps
from truffle_magic.process.kept.link import connect
from truffle_magic.process.kept.stored import Record, State
from truffle_magic.process.output import Screen, Tail, plain_text
from truffle_magic.process.prompts import Prompt
from truffle_magic.process.trees import Trees
from truffle_magic.process.usage import Meter, TreeUsage

_WINDOW = 256 * KB  # Enough to fill a cell, unless it is redrawn in place.
_REDRAW = re.compile(rb"\r[^\n]|\x08|\x1b\[\d*[ADFG]")
_POLL_SECONDS = 1.0
_RETRY_SECONDS = 0.02
_LOST = "The job was lost: the machine restarted, or the process that kept it was killed."


class KeptCommand(Running):
    """Its thread sleeps until the job's state changes, and the log is read only when asked for."""

    def __init__(self, path: str, record: Record) -> None:
        self.path, self.record = path, record
        self.name, self.folder, self.host = record.name, record.folder, record.host
        self.script = record.script
        """Masked."""
        self.started, self.grace = record.started, record.grace
        self.exit: Exit | None = None
        self.ended, self.gone = Milestone(), Milestone()
        self.log = LogReader(os.path.join(path, stored.LOG), record.head)
        self._state, self._prompt = State(), Prompt()
        self._link: socket.socket | None = None
        self._stop_asked, self._deadline = Milestone(), math.inf
        self._leftovers: Trees | None = None
        self._meter: Meter | None = None
        self._looking = threading.Lock()
        self._screen, self._shown = Screen(Limits()), 0
        self._refresh()
        if not self.gone.reached:
            threading.Thread(target=self._follow, name="truffle-kept", daemon=True).start()

    @property
    def lost(self) -> bool:
        return bool(self.exit and self.exit.lost)

    @property
    def elsewhere(self) -> bool:
        """It is alive on another host, so it can be watched from here and not stopped."""
        return not (self.gone.reached or self._link or self.record.is_local)

    @property
    def stopping(self) -> bool:
        """Someone has asked it to stop, here or anywhere else, and it has not yet gone."""
        asked = self._state.stopping or (self._stop_asked.reached and not self.elsewhere)
        return asked and not self.gone.reached

    @property
    def seen(self) -> bool:
        return os.path.exists(os.path.join(self.path, stored.SEEN))

    @property
    def is_past(self) -> bool:
        """Whether the next run of its name starts afresh."""
        return self.gone.reached and self.seen

    @property
    def made(self) -> Stamps:
        """Empty unless it succeeded."""
        return self._state.made

    @property
    def pid(self) -> int:
        return self._state.pid

    @property
    def status(self) -> str:
        return self._state.status

    @property
    def elapsed(self) -> float:
        return max(0.0, (self._state.ended or time.time()) - self.started)

    @property
    def log_path(self) -> str | None:
        return self.record.log or self.log.path

    @property
    def size(self) -> int:
        if (size := self._state.size) is None:
            written = self.log.extent()[0]
            # Read second: if the job has not ended by now, none of that was the footer.
            size = stored.read_state(self.path).size if written != self._shown else None
            return max(written, self._shown) if size is None else size
        return size

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*self._state.notes]
        if self.lost:
            notes.append(_LOST)
        if self.lost and self.record.on:
            notes.append(f"It may still run on {self.record.on}.")
        if self.elsewhere:
            notes.append(f"It runs on {self.host}. To stop it, run truffle stop {self.name} there.")
        elif self.exit and self._state.lingering and not self.stopping:
            notes.append(f"Some of its processes still run. Stop {self.name} to end them.")
        return tuple(notes)

    @property
    def truncated(self) -> bool:
        written, cut = self.log.extent()
        return cut > 0 or written < (self._state.size or 0)  # The disk was full at its end.

    @property
    def wanted_input(self) -> bool:
        if self.exit is None or self.record.stdin or self.record.on:
            return False
        _, end = self.log.read(max(0, self.size - prompts.END_BYTES), self.size)
        return prompts.went_unanswered(self.script, end)

    @property
    def waiting(self) -> Waiting | None:
        if leftovers := self._leftovers:
            return leftovers.waiting
        state = self._state
        if self.exit or not state.waiting_for:
            return None
        return Waiting(tuple(state.waiting_for), state.deadline if self._link else None)

    def mark_seen(self) -> None:
        """Its end has been shown, so the next start of this name runs it anew."""
        if self.exit:
            with suppress(OSError):
                Path(self.path, stored.SEEN).touch(0o600)

    def is_ending(self) -> bool:
        """Whether its end is on disk, or its holder has died, which may be news to this reader."""
        return bool(stored.read_state(self.path).exit) or not stored.is_held(self.path, self.record)

    def latest(self, start: int, most: int) -> tuple[int, bytes]:
        first, data = self.log.read(start, self.size)
        return first, data[:most]

    def tail(self, max_lines: int, max_bytes: int) -> Tail:
        with self._looking:
            size = self.size
            if size - self._shown > _WINDOW:
                _, end = self.log.read(size - _WINDOW, size)
                if not _REDRAW.search(end):
                    self._screen.skip()
                    self._shown = size - _WINDOW
                elif max_bytes <= KB:  # A list of jobs must not read each one's whole log.
                    glance = Screen(Limits())
                    glance.skip()
                    glance.write(end[-16 * KB :])
                    return glance.tail(max_lines, max_bytes)
            while self._shown < size:
                start, data = self.log.read(self._shown, min(size, self._shown + _WINDOW))
                if start > self._shown:
                    self._screen.write(GAP)
                elif not data:
                    break
                self._screen.write(data)
                self._shown = start + len(data)
        return self._screen.tail(max_lines, max_bytes)

    def output(self) -> str:
        return plain_text(self.log.whole(self.size))

    def stdout(self) -> str:
        return self._stream(stored.STDOUT) if self.record.apart else self.output()

    def stderr(self) -> str:
        return self._stream(stored.STDERR) if self.record.apart else ""

    def usage(self) -> TreeUsage | None:
        is_here = self.host == socket.gethostname() and not self.record.on
        if self.exit or not (self._link and self.pid and is_here):
            self._meter = None
            return None
        meter = self._meter = self._meter or Meter(self.pid, self.started)
        return meter.read()

    def prompt(self) -> Prompt:
        return Prompt() if self.exit else self._prompt

    def send_line(self, text: str) -> None:
        line = prompts.as_typed(text, has_terminal=self.record.stdin)
        if self.elsewhere:
            raise TruffleError(f"The job runs on {self.host}. Attach to it there to answer it.")
        self._prompt = Prompt()
        if self.exit or not self._order(line=line.decode()):
            raise prompts.ended_error()

    def discard_log(self) -> None:
        """Its log goes only with the job, once that is pruned."""

    def end(self, grace: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + grace)
        self._stop_asked.reach()
        self._order(end=grace)

    def _stream(self, name: str) -> str:
        log = LogReader(os.path.join(self.path, name), self.record.head)
        return plain_text(log.whole(log.extent()[0]))

    def _order(self, **order: object) -> bool:
        with suppress(OSError):
            if link := self._link:
                return bool(link.send(encode(order), getattr(socket, "MSG_DONTWAIT", 0)))
        return False

    def _refresh(self) -> None:
        """Learn how it stands from its files, and connect if it is alive."""
        held = stored.is_held(self.path, self.record)  # First: it saves its end before it exits.
        state = stored.read_state(self.path)
        if held and (state.lingering or not state.exit):
            self._connect()
            return self._take(state)
        if state.exit:
            return self._take(replace(state, lingering=False))
        ended = max(self.started, stored.last_sign_of_life(self.path))
        leftovers = Trees.marked(self.record.id)
        if self.record.is_local and self.record.boot == stored.this_boot() and leftovers.remain():
            self._leftovers = leftovers
        lost = replace(self._state, ended=ended, lingering=bool(self._leftovers), stopping=False)
        return self._take(replace(lost, exit=vars(LOST)))

    def _take(self, state: State) -> None:
        self._state = state
        self.exit = state.ending
        if self.exit:
            self.ended.reach()
            if not state.lingering:
                self.gone.reach()

    def _connect(self) -> None:
        self._link = connect(self.path)
        if self._stop_asked.reached:
            self._order(end=max(0.0, self._deadline - time.monotonic()))

    def _follow(self) -> None:
        while not self.gone.reached:
            if self._link:
                self._listen(self._link)
            elif self._leftovers:
                self._await_leftovers(self._leftovers)
            else:
                time.sleep(_RETRY_SECONDS if self.record.is_local else _POLL_SECONDS)
            if not self.gone.reached:
                self._refresh()

    def _listen(self, link: socket.socket) -> None:
        decoder = Decoder()
        with suppress(OSError, ValueError):
            while not self.gone.reached and (data := link.recv(1 << 16)):
                for news in decoder.feed(data):
                    self._prompt = Prompt(**news["prompt"])
                    self._take(stored.parse(State, news["state"]))
        self._link = None
        link.close()

    def _await_leftovers(self, leftovers: Trees) -> None:
        """What a killed holder left is ending by itself, unless its keeper was killed too."""
        pause = _RETRY_SECONDS
        while leftovers.remain() and not self._stop_asked.join(pause):
            pause = min(2 * pause, 5 * _POLL_SECONDS)
        notes = leftovers.end(lambda: self._deadline) if self._stop_asked.reached else []
        self._leftovers = None
        self._take(replace(self._state, notes=[*self._state.notes, *notes], lingering=False))
