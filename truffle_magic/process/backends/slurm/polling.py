"""One allowance of questions to a scheduler, which all of a user's jobs on this machine share.

Each job has a process of its own, and any of them may die. So whichever wants news asks, and
leaves the answer in a file for the rest.
"""

import fcntl
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

assert sys.platform != "win32"

from truffle_magic.process.spec import short_hash

# squeue's manual asks for as few calls as will do, and courses teach `watch -n 60 squeue`.
SECONDS_PER_QUESTION = 30.0
BURST = 6
_PATIENCE = 60.0


class Answer(NamedTuple):
    asked: float
    """By `time.time`."""
    text: str | None
    """None if the scheduler did not answer."""


class SharedPolling:
    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._env = folder, env
        self._own: dict[str, Answer] = {}

    def answer(self, argv: list[str], since: float, *, ask: bool) -> Answer | None:
        """One to a question that was put after `since`. It never waits for the scheduler."""
        if not (answer := self._stored(argv, since)) and ask:
            with suppress(OSError), ExitStack() as held:  # Mostly, another is asking.
                self._folder.mkdir(0o700, exist_ok=True)
                turn = held.enter_context(open(self._folder / "turn", "ab"))
                fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not self._stored(argv, since) and _spend(turn.fileno()):
                    arguments = argv, held.pop_all()
                    threading.Thread(target=self._ask, args=arguments, daemon=True).start()
        return answer

    def _path(self, argv: list[str]) -> Path:
        return self._folder / short_hash(repr(argv))

    def _stored(self, argv: list[str], since: float) -> Answer | None:
        path, answers = self._path(argv), [self._own.get(repr(argv))]
        with suppress(OSError, ValueError):
            if path.stat().st_mtime > since:
                answers.insert(0, Answer(*json.loads(path.read_bytes())))
        return next((each for each in answers if each and since < each.asked <= time.time()), None)

    def _ask(self, argv: list[str], held: ExitStack) -> None:
        with held:
            asked, text, path = time.time(), None, self._path(argv)
            with suppress(OSError, subprocess.TimeoutExpired):
                done = subprocess.run(
                    argv, capture_output=True, env=self._env, cwd="/", timeout=_PATIENCE
                )
                if not done.returncode:
                    text = done.stdout.decode(errors="replace")
            self._own[repr(argv)] = Answer(asked, text)  # In case the disk is full.
            with suppress(OSError):
                draft = path.with_suffix(".new")
                draft.write_text(json.dumps([asked, text]))
                os.utime(draft, (asked, asked - 0.001))  # So that it is not read again and again.
                draft.replace(path)


def _spend(turn: int) -> bool:
    """The file's time is when the allowance will be whole again."""
    now = time.time()
    owed = os.fstat(turn).st_mtime - now
    if not 0 < owed <= BURST * SECONDS_PER_QUESTION:  # More means that the clock was set back.
        owed = 0
    if owed > (BURST - 1) * SECONDS_PER_QUESTION:
        return False
    os.utime(turn, (now, now + owed + SECONDS_PER_QUESTION))
    return True
