"""What a keeper does for a job whose kernel has gone: finish its log, and say how it ended."""

import json
import os
import select
import threading
import time
from contextlib import suppress

from . import BLANK_WILL, GAP, read
from .records import VERSION, prune
from .relay import Splitter

_LAST_READS = 64


class Orphan:
    def __init__(self, will: bytes, sources: list[int], *, apart: bool, grace: float) -> None:
        self._folder, self._record = json.loads(will or BLANK_WILL)
        self._path = os.path.join(self._folder, f"{time.time_ns()}-{os.getpid()}.json")
        self._splitters = {sources[0]: Splitter()} if apart else {}
        self._ends_line = True
        self._ended = False
        self._log: int | None = None
        with suppress(OSError, TypeError):
            self._log = os.open(self._record["log"], os.O_RDWR | os.O_APPEND | os.O_NONBLOCK)
            size = os.fstat(self._log).st_size
            self._ends_line = not size or os.pread(self._log, 1, size - 1) == b"\n"
        self._reader = threading.Thread(target=self._carry, args=[sources], daemon=True)
        self._reader.start()
        self._save(version=VERSION, orphaned=time.time(), deadline=time.time() + grace)

    def conclude(self, status: int, cause: str, *, killed: bool) -> None:
        self._ended = True
        self._reader.join()
        mark = {"stopped": "[interrupted] ", "timeout": "[timed out] "}.get(cause, "")
        footer = f"[the kernel has gone] {mark}[exit status {status}]\n"
        self._write(b"\n" * (not self._ends_line) + footer.encode())
        self._save(ended=time.time(), status=status, cause=cause, killed=killed)
        prune(self._folder)

    def _carry(self, sources: list[int]) -> None:
        poll, reads_left = select.poll(), _LAST_READS
        for source in sources:
            poll.register(source, select.POLLIN)
        while reads_left:
            ended = self._ended
            ready = poll.poll(0 if ended else 20)
            reads_left = (reads_left - ended) if ready or not ended else 0
            for source, _ in ready:
                if not (data := read(source)):
                    poll.unregister(source)
                splitter = self._splitters.get(source)
                self._write(splitter.split(data)[0] if splitter else data)

    def _write(self, data: bytes) -> None:
        if self._log is None or not data:
            return
        self._ends_line = data.endswith(b"\n")
        with suppress(OSError):
            head, tail = self._record["cap"] or (1 << 62, 0)
            if (size := os.fstat(self._log).st_size) + len(data) > head + tail + len(GAP):
                recent = os.pread(self._log, tail, max(head + len(GAP), size - tail)) + data
                os.ftruncate(self._log, min(head, size))
                data = GAP + recent[-(tail // 2 + 1) :]
            os.write(self._log, data)

    def _save(self, **news: object) -> None:
        self._record.update(news)
        with suppress(OSError):  # A blank will names no folder to make.
            os.makedirs(self._folder, 0o700, exist_ok=True)
            draft = os.open(self._path + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with open(draft, "w") as file:
                json.dump(self._record, file)
            os.replace(self._path + ".new", self._path)
