"""The process that keeps one turn's snapshot. It takes and answers orders as lines of JSON.

In the kernel, a scan would wait for the GIL at every file, and would die with a crash. Each line
on standard error tells the kernel that files are no longer safe.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress
from typing import Any

from truffle_magic.undo.snapshots import store
from truffle_magic.undo.snapshots.backup import Backup
from truffle_magic.undo.snapshots.copying import check_room
from truffle_magic.undo.snapshots.snapshot import Facts, Options, Snapshot
from truffle_magic.undo.snapshots.summary import summary
from truffle_magic.undo.snapshots.writers import Writers

_FASTEST, _SLOWEST = 0.01, 0.1
"""Seconds between samples, at a call's start and once it has run for a while."""
_SECONDS_FOR_ORPHANS = 3
_LEAST_ROOM = 1 << 20
_MAX_TOLD = 1_000
_DETACHED = "--detached"


class Daemon:
    """Each public method but `serve` is an order."""

    def __init__(self, options: Options, python: list[str]) -> None:
        self._options, self._record = options, store.Record(options.record, options.project)
        name = f"{zlib.crc32(os.fsencode(options.project)):08x}"
        self._copies = os.path.join(options.store, "copies", name)
        os.makedirs(options.store, mode=0o700, exist_ok=True)
        self._used = store.prune(options.store, options.max_bytes)
        self._record.create()
        os.makedirs(content := os.path.join(self._copies, "content"), exist_ok=True)
        self._locks = store.lock(options.record), store.lock(self._copies, shared=True)
        os.utime(os.path.join(self._copies, "lock"))
        store.forget_size(self._copies)
        self._backup = Backup(content, options.max_bytes // 4, python)
        self._writers = Writers(
            options.kernel, options.project, options.bystanders, options.claimed
        )
        self._snapshot = Snapshot(options, self._record, self._backup, self._writers)
        self._followed: list[int] | None = None
        """Once the turn is over, the processes that it left running."""
        self._saw_all = False

    def begin(
        self,
        call: int,
        paths: list[str],
        folders: list[str],
        whole: bool,
        in_kernel: bool,
        unseen: bool,
    ) -> dict[str, Any]:
        self._writers.others_are_unseen = unseen
        matches = self._snapshot.expand_globs()
        problem = self._snapshot.begin(call, paths, folders, whole=whole, in_kernel=in_kernel)
        self._saw_all |= whole and not problem
        try:
            check_room(_LEAST_ROOM, self._options.store)
        except OSError:
            problem = f"the disk that holds {self._options.store} is full"
        return {
            "problem": problem,
            "matches": matches,
            "used": self._used,
            "files": self._snapshot.file_count,
            "is_too_large": self._snapshot.is_too_large,
        }

    def cancel(self, call: int) -> dict[str, Any]:
        self._snapshot.cancel(call)
        return {}

    def make_room(self) -> dict[str, Any]:
        self._used = store.prune(self._options.store, self._options.max_bytes, min_age=0)
        return {}

    def end(self, call: int, wrote: list[str], doubted: list[str], folder: str) -> dict[str, Any]:
        changes = [change for change in self._snapshot.end(call, wrote, doubted) if change.sure]
        paths = [change.path for change in changes[:_MAX_TOLD]]
        return {"summary": summary(changes, folder, exact=True), "paths": paths}

    def saved(self) -> dict[str, Any]:
        """Answered once all that came before is in the record."""
        put_back, self._snapshot.put_back = self._snapshot.put_back, []
        left, self._snapshot.not_put_back = self._snapshot.not_put_back, {}
        return {"put_back": put_back[:_MAX_TOLD], "left": list(left.items())[:3]}

    def compare(self, ignored: list[str]) -> dict[str, Any]:
        if ignored or self._snapshot.is_stale:
            self._snapshot.compare(Facts(ignored=set(ignored)))
        return {}

    def claim(self, pid: int) -> dict[str, Any]:
        self._writers.claim(pid)
        return {}

    def disclaim(self, pid: int, followed: list[int]) -> dict[str, Any]:
        self.compare([])
        self._writers.disclaim(pid)
        self._followed = self._followed and [p for p in self._followed if p not in followed]
        return {}

    def users_cell(self, is_running: bool, at: int) -> dict[str, Any]:
        if is_running:  # The cell did not wait for this order.
            self._writers.others_wrote.add(at, time.time_ns())
        self._writers.kernel_is_users = is_running
        return {}

    def close(self, pids: list[int]) -> dict[str, Any]:
        self._followed = pids
        return {}

    def serve(self, orders: "queue.SimpleQueue[bytes]") -> None:
        writers, last_order = self._writers, time.monotonic()
        while writers.kernel_lives and self._is_needed:
            pause = min(max((time.monotonic() - last_order) / 200, _FASTEST), _SLOWEST)
            try:
                line = orders.get(timeout=pause)
            except queue.Empty:
                writers.sample()
                continue
            if not line:
                break
            writers.sample()
            arguments = json.loads(line)
            _answer(getattr(self, arguments.pop("order"))(**arguments))
            self._snapshot.save()
            last_order = time.monotonic()
        if self._followed is None:  # The kernel has died, and its commands are about to.
            deadline = time.monotonic() + _SECONDS_FOR_ORPHANS
            while writers.agent_lives and time.monotonic() < deadline:
                time.sleep(_FASTEST)
                writers.sample()
        writers.sample()
        self.compare([])
        self._snapshot.save()
        self._tidy()

    @property
    def _is_needed(self) -> bool:
        return self._followed is None or any(map(self._writers.lives, self._followed))

    def _tidy(self) -> None:
        self._backup.release()
        if shared := self._locks[1]:
            shared.close()
        with suppress(OSError):
            if self._saw_all and (alone := store.lock(self._copies, wait=False)):
                with alone:
                    self._backup.discard_all_but(self._snapshot.current)
            store.forget_size(self._copies)
        if not self._record.read():
            store.remove(self._record.folder, self._locks[0])


def _answer(answer: dict[str, Any]) -> None:
    with suppress(OSError):  # The kernel may have died.
        sys.stdout.buffer.write(json.dumps(answer).encode() + b"\n")
        sys.stdout.buffer.flush()


def _read(orders: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        orders.put(line)
    orders.put(b"")


def main() -> None:
    # Out of the kernel's tree, which a restart ends, and out of reach of a command's `pkill`.
    if sys.platform == "win32":
        if _DETACHED not in sys.argv:
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            command = [sys.executable, *sys.orig_argv[1:], _DETACHED]
            subprocess.Popen(command, stdin=0, stdout=1, stderr=2, creationflags=flags)
            os._exit(0)
    else:
        if os.fork():
            os._exit(0)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        options, python = json.loads(sys.stdin.buffer.readline())
        daemon = Daemon(Options(*options), python)
        orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=_read, args=[orders], daemon=True).start()
        daemon.serve(orders)
    except Exception as error:
        cause = getattr(error, "strerror", None) or repr(error)
        _answer({"failure": f"no snapshot can be written ({cause})"})
    os._exit(0)
