"""Follow a script on a host to its end. A kept one may take many sessions."""

import base64
import fcntl
import math
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

assert sys.platform != "win32"

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.terminal import COLUMNS, ROWS
from truffle_magic.process.backends import local
from truffle_magic.process.backends.remote import RemoteSupervisor, meeting_place
from truffle_magic.process.backends.ssh.session import (
    Session,
    explain,
    master_is_full,
    through_master_only,
    was_turned_away,
)
from truffle_magic.process.exit import INTERRUPTED, OUT_OF_REACH, SIGNALLED, Exit
from truffle_magic.process.keeper import transfer
from truffle_magic.process.keeper.relay import Splitter
from truffle_magic.process.spec import SLOT, CommandSpec, digest
from truffle_magic.process.trees import could_not_end

_SILENCE_SECONDS = 60.0
_BEATS = 12  # In that time.
_PATIENCE = 4.0  # Past the deadline, for the keeper's own kill and for the way back.
_ANSWER_SECONDS = 0.5
_STEP_SECONDS = 0.1
_RETRY_SECONDS = (0.25, 30.0)
_LOGINS = 5  # At once. A stock sshd turns some away from ten on, and others use it too.
_TURN_SECONDS = 5.0  # So that a host that is down does not hold up the rest.
_TURNED_AWAY_TRIES = 5
_FULL_MASTER_SECONDS = 5.0
_FILES = ("prelude.sh", "startup/sitecustomize.py")  # Those of the keeper that others read.


class Follower:
    def __init__(self, spec: CommandSpec, supervisor: RemoteSupervisor) -> None:
        self._spec, self._supervisor, self._host = spec, supervisor, str(spec.on).partition(":")[2]
        self._silence, self._splitter = _silence(), Splitter()
        self._ordered = self._started = self._greeted = self._over = self._lingers = False
        self._pid = self._position = 0
        self._ending: Exit | None = None
        self._refusal = ""
        self._told_deadline = self._unanswered_since = math.inf
        self._progressed = 0.0
        self._login = ExitStack()
        """What is held until the host's greeting."""

    def follow(self) -> Exit:
        supervisor, pause = self._supervisor, _RETRY_SECONDS[0]
        supervisor.status(f"connecting to {self._host}")
        while True:
            said = self._connect()
            if self._refusal and not self._started:
                raise TruffleError(f"{self._host} {self._refusal}")
            if self._over or (self._lingers and not self._spec.keep):
                return self._ending or self._lost_there()
            if not self._ordered:
                if supervisor.stopping:
                    return INTERRUPTED
                raise TruffleError(explain(self._host, said)[1])
            if not self._spec.keep or self._gives_up():
                return self._lost_link()
            pause = _RETRY_SECONDS[0] if self._greeted else min(2 * pause, _RETRY_SECONDS[1])
            status = f"reconnecting to {self._host}"
            if self._refusal:
                status += f" (it {self._refusal})"
            elif not self._greeted:
                status += f" ({explain(self._host, said)[0]})"
            supervisor.status(status)
            supervisor.pause(min(pause, 1) if supervisor.stopping else pause)

    def _connect(self) -> str:
        """Follow one session, once sshd's limits let it in. No script is sent before a greeting."""
        supervisor, tries = self._supervisor, 1
        options: list[str] = []
        while True:
            with self._login:
                self._take_turn()
                session = Session(self._host, options)
                self._login.callback(session.end_login)
                said = self._follow_session(session)
            if self._greeted or self._gives_up():
                return said
            if master_is_full(said):  # And no login of its own worked.
                supervisor.status(f"waiting for a free session on {self._host}")
                options, pause = options or through_master_only(self._host), _FULL_MASTER_SECONDS
            elif was_turned_away(said) and tries < _TURNED_AWAY_TRIES:
                options, pause, tries = [], _RETRY_SECONDS[0] * 2**tries, tries + 1
            else:
                return said
            supervisor.pause(pause * random.uniform(0.5, 1))

    def _take_turn(self) -> None:
        """Of all hosts together, since they may share a jump host. It is only a courtesy."""
        folder = meeting_place()
        with suppress(OSError):
            while folder and not self._supervisor.stopping:
                for number in range(_LOGINS):
                    with ExitStack() as held, suppress(BlockingIOError):
                        turn = held.enter_context(open(folder / f"ssh-{number}", "ab"))
                        fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        timer = threading.Timer(_TURN_SECONDS, turn.close)
                        timer.start()
                        held.callback(timer.cancel)
                        self._login.push(held.pop_all())
                        return
                self._supervisor.pause(_STEP_SECONDS)

    def _follow_session(self, session: Session) -> str:
        """Returns at the end of the script or of the session, with ssh's complaints."""
        self._greeted, self._refusal, self._told_deadline = False, "", math.inf
        heard, ended = time.monotonic(), threading.Event()
        # A thread, since passing on output can block for as long as the kernel does.
        threading.Thread(target=self._beat, args=[session, ended], daemon=True).start()
        try:
            while not (self._over or self._refusal):
                allowed = self._silence if self._greeted else max(self._silence, _SILENCE_SECONDS)
                if self._gives_up() or time.monotonic() - heard > allowed:
                    return session.cut()
                self._pass_on_a_stop(session)
                if self._supervisor.pause(_STEP_SECONDS, session.news):
                    if (news := session.receive()) is None:
                        return session.cut(_ANSWER_SECONDS)
                    for position, words in news:
                        self._position = position or self._position
                        if not self._over:
                            self._take(words, session)
                    heard = time.monotonic()
            self._close(session)
            return ""
        finally:
            ended.set()

    def _beat(self, session: Session, ended: threading.Event) -> None:
        while not ended.wait(self._silence / _BEATS):
            if self._greeted:
                session.send("have", self._position)

    def _gives_up(self) -> bool:
        supervisor = self._supervisor
        if (supervisor.stopping and not self._ordered) or (supervisor.alone and self._spec.keep):
            return True
        return time.monotonic() > max(supervisor.deadline, self._progressed) + _PATIENCE

    def _pass_on_a_stop(self, session: Session) -> None:
        supervisor, now = self._supervisor, time.monotonic()
        if self._greeted and supervisor.deadline < self._told_deadline:
            self._told_deadline = supervisor.deadline
            session.send("end", max(0.0, supervisor.deadline - now))
        if supervisor.stopping and self._unanswered_since == math.inf:
            self._unanswered_since = now
        if 0 < self._unanswered_since < now - _ANSWER_SECONDS:
            self._unanswered_since = 0
            supervisor.report_waiting([self._host])

    def _take(self, words: list[Any], session: Session) -> None:
        supervisor, host = self._supervisor, self._host
        if words != ["alive"]:
            self._progressed = time.monotonic()
        match words:
            case ["hello"] if not self._gives_up():
                self._login.close()
                self._greeted = True
                if self._spec.files and not self._started:
                    supervisor.status(f"sending its inputs to {host}")
                    session.send_all(_upload(self._spec.files))
                else:
                    self._order_the_run(session)
            case ["received"] if not self._gives_up():
                self._order_the_run(session)
            case ["piece", name, offset, text] if self._spec.files:
                supervisor.receive(self._spec.files, (name, offset, base64.b64decode(text)))
            case ["found"]:
                if not self._started:
                    supervisor.note(
                        f"This job was on {host} already, so no second one was started."
                    )
                self._started = True
                supervisor.status(f"running on {host}")
            case ["started", pid]:
                self._started, self._pid = True, pid
                supervisor.status(f"running on {host}")
                supervisor.if_lost(self._way_out())
            case ["output", text]:
                supervisor.write(base64.b64decode(text))
            case ["marked", text] if supervisor.apart:
                supervisor.write(base64.b64decode(text), stream=None)
            case ["marked", text]:  # The run that started this kept job wanted a result.
                supervisor.write(self._splitter.split(base64.b64decode(text))[0])
            case ["skipped"]:
                supervisor.note("Its earlier output is in the log of the run that was lost.")
            case ["waiting" | "overdue", *_]:
                self._unanswered_since = 0
                supervisor.tell(*words)
            case ["note", line]:
                supervisor.note(line)
            case ["survivors", *names]:
                supervisor.note(f"On {host}: {could_not_end(names)}")
            case ["exit", status, cause]:
                self._end(int(status), cause)
            case ["refused", why]:
                self._refusal = why
            case ["gone" | "lost"]:
                self._over = True

    def _order_the_run(self, session: Session) -> None:
        session.send("run", self._what_to_run())
        self._ordered = True

    def _end(self, status: int, cause: str) -> None:
        if cause == "signalled":
            self._supervisor.note(SIGNALLED)
            status = status or 128 + signal.SIGTERM
        self._ending = Exit(status, stopped=cause == "stopped", timed_out=cause == "timeout")
        self._over = cause != "lingering"
        if not (self._over or self._supervisor.stopping):
            self._lingers = True
            self._supervisor.finish(self._ending, lingering=True)

    def _close(self, session: Session) -> None:
        """A kept job's files go before its end is told, or the next run would find them."""
        if self._spec.keep:
            session.send("done", 0)
            until = time.monotonic() + _PATIENCE
            while (left := until - time.monotonic()) > 0:
                if self._supervisor.pause(left, session.news) and session.receive() is None:
                    break
        session.close()

    def _what_to_run(self) -> dict[str, object]:
        spec = self._spec
        key = spec.keep_key
        options: list[object] = [
            spec.script.strip(),
            spec.cwd,
            dict(spec.env),
            spec.timeout,
            spec.tty,
        ]
        options += sorted(spec.inputs.items())
        terminal = {"TERM": "xterm-256color"} if spec.tty else {}
        slot = {SLOT: os.environ[SLOT]} if spec.slots else {}
        return {
            "argv": local.bash_argv("bash"),
            "script": spec.bash,
            "files": {
                name: Path(local.PRELUDE).parent.joinpath(name).read_text("utf-8")
                for name in _FILES
            },
            "cwd": spec.cwd,
            "env": {**local.UNATTENDED, **terminal, **spec.env, **slot},
            "timeout": spec.timeout,
            "grace": spec.limits.grace,
            "tty": (ROWS, COLUMNS) if spec.tty else None,
            "apart": spec.apart,
            "silence": self._silence,
            "keep": key,
            "digest": key and digest(options, key),
            "position": self._position,
            "has_started": self._started,
        }

    def _lost_there(self) -> Exit:
        self._supervisor.note(
            f"Nobody saw how it ended: {self._host} restarted, or the process that watched over "
            "the command there was killed."
        )
        return Exit(255, reason=f"lost on {self._host}")

    def _lost_link(self) -> Exit:
        if self._supervisor.stopping:
            what = f"The stop is not confirmed, because {self._host} does not answer."
        else:
            what = f"The link to {self._host} was lost."
        if self._spec.keep:
            then = "The job may run on, and its cell will pick it up."
        else:
            then = f"The command there is stopped within {self._silence:g} s of losing the link."
        self._supervisor.note(f"{what} {then} {self._way_out()}".strip())
        return OUT_OF_REACH

    def _way_out(self) -> str:
        return f"To stop it yourself, run: ssh {self._host} kill {self._pid}" if self._pid else ""


def _upload(files: str) -> Iterator[list[object]]:
    for name, offset, data in transfer.Sender(os.path.join(files, transfer.IN)).pieces():
        yield ["piece", name, offset, base64.b64encode(data).decode()]
    yield ["sent"]


def _silence() -> float:
    text = os.environ.get("TRUFFLE_SSH_SILENCE") or _SILENCE_SECONDS
    with suppress(ValueError):
        if 1 <= float(text) < 1e9:
            return float(text)
    raise TruffleError(f"TRUFFLE_SSH_SILENCE is {text!r}. Give 1 or more seconds, or unset it.")
