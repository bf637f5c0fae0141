"""Follow a script on a host to its end. A kept one may take many sessions."""

import base64
import hashlib
import json
import math
import os
import re
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.terminal import COLUMNS, ROWS
from truffle_magic.process import launch
from truffle_magic.process.exit import Exit
from truffle_magic.process.keeper.relay import Splitter
from truffle_magic.process.places.owner import ERR, OUT, Order, Owner
from truffle_magic.process.places.ssh.faults import explain
from truffle_magic.process.places.ssh.session import Session
from truffle_magic.process.trees import could_not_end, killed_late

_SILENCE_SECONDS = 60.0
_BEATS = 12  # In that time.
_PATIENCE = 4.0  # Past the deadline, for the keeper's own kill and for the way back.
_ANSWER_SECONDS = 0.5
_STEP_SECONDS = 0.1
_RETRY_SECONDS = (0.25, 30.0)
_HASH_ROUNDS = 10_000  # A value may be a short password.
_FILES = ("prelude.sh", "startup/sitecustomize.py")  # Those of the keeper that others read.
_NEW_STREAM = re.compile(b"(?=\xff[\1\2])")
_OUT_OF_REACH = Exit(255, reason="out of reach")


class Following:
    def __init__(self, order: Order, owner: Owner) -> None:
        self._order, self._owner, self._host = order, owner, order.on.partition(":")[2]
        self._silence, self._splitter = _silence(), Splitter()
        self._ordered = self._started = self._greeted = self._over = self._lingers = False
        self._pid = self._position = 0
        self._ending: Exit | None = None
        self._refusal = ""
        self._told_deadline = self._unanswered_since = math.inf
        self._progressed = 0.0

    def to_its_end(self) -> Exit:
        owner, pause = self._owner, _RETRY_SECONDS[0]
        owner.status(f"connecting to {self._host}")
        while True:
            said = self._attend(Session(self._host))
            if self._refusal and not self._started:
                raise TruffleError(self._refusal)
            if self._over or (self._lingers and not self._order.keep):
                return self._ending or self._lost_there()
            if not self._ordered:
                if owner.stopping:
                    return Exit(128 + signal.SIGINT, stopped=True)
                raise TruffleError(explain(self._host, said))
            if not self._order.keep or self._gives_up():
                return self._lost_link()
            pause = _RETRY_SECONDS[0] if self._greeted else min(2 * pause, _RETRY_SECONDS[1])
            why = self._refusal or ("" if self._greeted else explain(self._host, said))
            why = why.removeprefix(f"Cannot run on {self._host}: ")
            owner.status(
                f"reconnecting to {self._host}" + f" ({why.partition('. ')[0]})" * bool(why)
            )
            owner.pause(min(pause, 1) if owner.stopping else pause)

    def _attend(self, session: Session) -> str:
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
                if self._owner.pause(_STEP_SECONDS, session.news):
                    if (news := session.receive()) is None:
                        return session.cut(_ANSWER_SECONDS)
                    for position, words in news:
                        self._position = position or self._position
                        if not self._over:
                            self._take(words, session)
                    heard = time.monotonic()
            self._take_leave(session)
            return ""
        finally:
            ended.set()

    def _beat(self, session: Session, ended: threading.Event) -> None:
        while not ended.wait(self._silence / _BEATS):
            if self._greeted:
                session.send("have", self._position)

    def _gives_up(self) -> bool:
        owner = self._owner
        if (owner.stopping and not self._ordered) or (owner.gone and self._order.keep):
            return True
        return time.monotonic() > max(owner.deadline, self._progressed) + _PATIENCE

    def _pass_on_a_stop(self, session: Session) -> None:
        owner, now = self._owner, time.monotonic()
        if self._greeted and owner.deadline < self._told_deadline:
            self._told_deadline = owner.deadline
            session.send("end", max(0.0, owner.deadline - now))
        if owner.stopping and self._unanswered_since == math.inf:
            self._unanswered_since = now
        if 0 < self._unanswered_since < now - _ANSWER_SECONDS:
            self._unanswered_since = 0
            owner.waiting([self._host])

    def _take(self, words: list[Any], session: Session) -> None:
        owner, host = self._owner, self._host
        if words != ["alive"]:
            self._progressed = time.monotonic()
        match words:
            case ["hello"] if not self._gives_up():
                session.send("run", self._what_to_run())
                self._greeted = self._ordered = True
            case ["found"]:
                if not self._started:
                    owner.note(f"This job was on {host} already, so no second one was started.")
                self._started = True
                owner.status(f"running on {host}")
            case ["started", pid]:
                self._started, self._pid = True, pid
                owner.status(f"running on {host}")
                owner.if_lost(self._way_out())
            case ["output", text]:
                owner.write(base64.b64decode(text))
            case ["marked", text]:
                for piece in _NEW_STREAM.split(base64.b64decode(text)):
                    _, out, err = self._splitter.split(piece)
                    owner.write(out, OUT)
                    owner.write(err, ERR)
            case ["skipped"]:
                owner.note("Its earlier output is in the log of the run that was lost.")
            case ["waiting", seconds, names]:
                self._unanswered_since = 0
                owner.waiting(names, time.monotonic() + seconds)
            case ["note", line]:
                owner.note(line)
            case ["overdue", *names]:
                owner.note(killed_late(names))
            case ["survivors", *names]:
                owner.note(f"On {host}: {could_not_end(names)}")
            case ["exit", status, cause]:
                self._end(int(status), cause)
            case ["refused", why]:
                self._refusal = f"{host} {why}"
            case ["gone" | "lost"]:
                self._over = True

    def _end(self, status: int, cause: str) -> None:
        if cause == "signalled":
            self._owner.note("The command was ended by a signal from outside the notebook.")
            status = status or 128 + signal.SIGTERM
        self._ending = Exit(status, stopped=cause == "stopped", timed_out=cause == "timeout")
        self._over = cause != "lingering"
        if not (self._over or self._owner.stopping):
            self._lingers = True
            self._owner.linger(self._ending)

    def _take_leave(self, session: Session) -> None:
        """A kept job's files go before its end is told, or the next run would find them."""
        if self._order.keep:
            session.send("done", 0)
            until = time.monotonic() + _PATIENCE
            while (left := until - time.monotonic()) > 0:
                if self._owner.pause(left, session.news) and session.receive() is None:
                    break
        session.close()

    def _what_to_run(self) -> dict[str, object]:
        order = self._order
        terminal = {"TERM": "xterm-256color"} if order.tty else {}
        return {
            "argv": launch.bash_argv("bash"),
            "script": order.script,
            "files": {
                name: Path(launch.PRELUDE).parent.joinpath(name).read_text("utf-8")
                for name in _FILES
            },
            "cwd": order.cwd,
            "env": {**launch.UNATTENDED, **terminal, **order.env},
            "timeout": order.timeout,
            "grace": order.grace,
            "tty": (ROWS, COLUMNS) if order.tty else None,
            "apart": order.apart,
            "silence": self._silence,
            "keep": order.keep,
            "digest": order.keep and _digest(order, order.keep),
            "position": self._position,
            "has_started": self._started,
        }

    def _lost_there(self) -> Exit:
        self._owner.note(
            f"Nobody saw how it ended: {self._host} restarted, or the process that watched over "
            "the command there was killed."
        )
        return Exit(255, reason=f"lost on {self._host}")

    def _lost_link(self) -> Exit:
        if self._owner.stopping:
            what = f"The stop is not confirmed, because {self._host} does not answer."
        else:
            what = f"The link to {self._host} was lost."
        if self._order.keep:
            then = "The job may run on, and its cell will pick it up."
        else:
            then = f"The command there is stopped within {self._silence:g} s of losing the link."
        self._owner.note(f"{what} {then} {self._way_out()}".strip())
        return _OUT_OF_REACH

    def _way_out(self) -> str:
        return f"To stop it yourself, run: ssh {self._host} kill {self._pid}" * bool(self._pid)


def _digest(order: Order, salt: str) -> str:
    asked = [order.script.strip(), order.cwd, order.env, order.timeout, order.tty]
    identity = json.dumps(asked, sort_keys=True).encode()
    return hashlib.pbkdf2_hmac("sha256", identity, salt.encode(), _HASH_ROUNDS).hex()


def _silence() -> float:
    text = os.environ.get("TRUFFLE_SSH_SILENCE") or _SILENCE_SECONDS
    with suppress(ValueError):
        if 1 <= float(text) < 1e9:
            return float(text)
    raise TruffleError(f"TRUFFLE_SSH_SILENCE is {text!r}. Give 1 or more seconds, or unset it.")
