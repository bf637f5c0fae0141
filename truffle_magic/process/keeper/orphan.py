"""What a supervisor does for a job whose kernel has gone: finish its log, and say how it ended.

A released keeper imports this only then, perhaps after an upgrade. So keep `Orphan`'s signatures.
"""

import json
import os
import select
import sys
import threading
import time
from contextlib import suppress

assert sys.platform != "win32"

from . import read
from .log import Log
from .relay import Splitter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VERSION = 1
MAX_RECORDS = 100
MAX_LOG_BYTES = 256 << 20
MAX_SECONDS = 7 * 24 * 3600
_LAST_READS = 64


class Orphan:
    """`record` is JSON: the folder to save it in, and its fields. With none, output is dropped."""

    def __init__(self, record: bytes, sources: list[int], *, apart: bool, grace: float) -> None:
        saved: list[Any] = json.loads(record or b"null") or ["", {"log": None}]
        self._folder, self._record = saved
        self._path = os.path.join(self._folder, f"{time.time_ns()}-{os.getpid()}.json")
        self._splitters = {sources[0]: Splitter()} if apart else {}
        self._ended = False
        head, tail = self._record.get("cap") or (0, 0)
        self._log = Log(head, tail, capped=bool(self._record.get("cap")))
        if self._record["log"]:
            with suppress(OSError):
                self._log.resume(self._record["log"])
        self._reader = threading.Thread(target=self._carry, args=[sources], daemon=True)
        self._reader.start()
        self._save(version=VERSION, orphaned=time.time(), deadline=time.time() + grace)

    def conclude(self, status: int, cause: str, *, killed: bool) -> None:
        self._ended = True
        self._reader.join()
        mark = {"stopped": "[interrupted] ", "timeout": "[timed out] "}.get(cause, "")
        self._log.finish(f"[the kernel has gone] {mark}[exit status {status}]")
        self._save(ended=time.time(), status=status, cause=cause, killed=killed)
        prune(self._folder)

    def _carry(self, sources: list[int]) -> None:
        poll, last_reads = select.poll(), 0
        for source in sources:
            poll.register(source, select.POLLIN)
        while last_reads < _LAST_READS:  # A process that was left running may never pause.
            ended = self._ended
            ready = poll.poll(0 if ended else 20)
            if ended:
                last_reads = last_reads + 1 if ready else _LAST_READS
            for source, _ in ready:
                data = read(source)
                if not data:
                    poll.unregister(source)
                splitter = self._splitters.get(source)
                self._log.write(splitter.split(data)[0] if splitter else data)

    def _save(self, **news: object) -> None:
        self._record.update(news)
        with suppress(OSError):  # Also if there is no folder to make.
            os.makedirs(self._folder, 0o700, exist_ok=True)
            draft = os.open(self._path + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with open(draft, "w") as file:
                json.dump(self._record, file)
            os.replace(self._path + ".new", self._path)


def prune(folder: str) -> None:
    """Drop the oldest records, and their private logs."""
    names = sorted(os.listdir(folder), reverse=True) if os.path.isdir(folder) else []
    total = 0
    for count, name in enumerate(names, 1):
        path, log = os.path.join(folder, name), ""
        with suppress(OSError, ValueError, KeyError, TypeError), open(path) as file:
            record = json.load(file)
            log = record["log"] if record["cap"] else ""
            total += os.path.getsize(log)
        with suppress(OSError):
            stale = time.time() - os.path.getmtime(path) > MAX_SECONDS
            if stale or count > MAX_RECORDS or (count > 1 and total > MAX_LOG_BYTES):
                os.remove(path)
                os.remove(log or "")
                os.rmdir(os.path.dirname(log))
