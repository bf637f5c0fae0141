"""The kernel's end of a turn's snapshot."""

import json
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import psutil

from truffle_magic.core.milestone import Milestone
from truffle_magic.stop.owner import acting_for
from truffle_magic.undo.snapshots.snapshot import Options

_RUN_MAIN = (
    "import sys;sys.path+=sys.argv.pop(1).split('\\n');"
    "__import__(sys.argv.pop(1),fromlist=['main']).main()"
)


class Answer(Milestone):
    def __init__(self) -> None:
        super().__init__()
        self.fields: dict[str, Any] = {}
        """Empty if the process has ended."""


class Client:
    """No method blocks, and all are safe in any thread."""

    def __init__(self, options: Options, on_danger: Callable[[str], object]) -> None:
        self.failure = ""
        """Why the process has ended before its time."""
        self.ended = Milestone()
        self._is_closed = False
        self._on_danger = on_danger
        self._lock = threading.Lock()
        self._unanswered: deque[Answer] = deque()
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        packages = [sys.modules[__name__.partition(".")[0]], psutil]
        folders = "\n".join(os.path.dirname(package.__path__[0]) for package in packages)
        python = [sys.executable, "-I", "-S", "-c", _RUN_MAIN, folders]
        self._unsent.put(_line([options, python]))
        _start(self._run, [*python, f"{__package__}.daemon"])

    def order(self, name: str, **arguments: object) -> Answer:
        answer = Answer()
        self._is_closed |= name == "close"
        with self._lock:
            if self.ended.reached:
                answer.reach()
            else:
                self._unanswered.append(answer)
                self._unsent.put(_line({"order": name, **arguments}))
        return answer

    def _run(self, command: list[str]) -> None:
        apart: dict[str, Any] = {"env": {}, "start_new_session": True}
        if sys.platform == "win32":
            needed = {"SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
            apart = {"env": needed, "creationflags": subprocess.CREATE_NO_WINDOW}
        try:
            with subprocess.Popen(
                command, stdin=-1, stdout=-1, stderr=-1, cwd=os.sep, **apart
            ) as process:
                self._converse(process)
        except OSError as error:
            self.failure = self.failure or f"no snapshot can be taken ({error.strerror})"
        if not (self._is_closed or self.failure):
            self.failure = "the process that keeps the snapshot has died"
        with self._lock:
            self.ended.reach()
        while self._unanswered:
            self._unanswered.popleft().reach()

    def _converse(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        helpers = _start(self._send, process.stdin), _start(self._listen, process.stderr)
        process.wait()  # It has started the one that goes on.
        for fields in map(json.loads, process.stdout):
            if "failure" in fields:
                self.failure = fields["failure"]
                break
            answer = self._unanswered.popleft()
            answer.fields = fields
            answer.reach()
        self._unsent.put(b"")
        for helper in helpers:
            helper.join()

    def _send(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while line := self._unsent.get():
                pipe.write(line)
                pipe.flush()

    def _listen(self, pipe: IO[bytes]) -> None:
        for line in pipe:
            self._on_danger(line.decode(errors="replace").strip())


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _start(work: Callable[[Any], None], argument: object) -> threading.Thread:
    with acting_for(None):
        thread = threading.Thread(target=work, args=[argument], name="truffle-files", daemon=True)
        thread.start()
    return thread
