"""A process that holds files open under read leases, and copies one only when it has to. Linux.

A writer's ``open`` waits until we give up the lease, and a removed file lives on while we have it
open. A hard link would keep a removed file too, but gzip and xz refuse a file that has one.
"""

import fcntl
import marshal
import os
import signal
import sys
import threading
from contextlib import suppress

from truffle_magic.undo.snapshots.copying import copy
from truffle_magic.undo.snapshots.scan import Status, content_id, status_of

assert sys.platform == "linux"

_BROKEN = signal.SIGRTMIN + 1
_SIGNALS = {_BROKEN, signal.SIGIO}  # The second comes when the queue for the first is full.


class Holder:
    def __init__(self, copies: str) -> None:
        self._copies = copies
        self._held: dict[int, tuple[str, Status]] = {}
        self._descriptors: dict[Status, int] = {}
        self._saving: dict[int, threading.Thread] = {}
        self._lock = threading.Lock()

    def hold(self, files: list[tuple[str, Status]]) -> list[str]:
        """Returns those that take no lease: another's, open for writing, or on a network share."""
        refused = []
        for file in files:
            path, status = file
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            except OSError:
                refused.append(path)
                continue
            with self._lock:
                try:
                    fcntl.fcntl(descriptor, fcntl.F_SETSIG, _BROKEN)
                    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                    self._held[descriptor], self._descriptors[status] = file, descriptor
                except OSError:
                    os.close(descriptor)
                    refused.append(path)
        return refused

    def save(self, versions: list[Status]) -> list[str]:
        for status in versions:
            with self._lock:
                saving = self._start_saving(self._descriptors.get(status, -1))
            if saving:
                saving.join()
        return []

    def serve_writers(self) -> None:
        while True:
            # For this signal, the field that Python calls si_status holds si_fd.
            told = signal.sigwaitinfo(_SIGNALS).si_status
            with self._lock:
                for descriptor in [told] if told in self._held else list(self._held):
                    if fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK:
                        self._start_saving(descriptor)

    def finish(self) -> None:
        with self._lock:
            under_way = list(self._saving.values())
        for saving in under_way:
            saving.join()

    def _start_saving(self, descriptor: int) -> threading.Thread | None:
        if descriptor in self._held and descriptor not in self._saving:
            self._saving[descriptor] = threading.Thread(target=self._save, args=[descriptor])
            self._saving[descriptor].start()
        return self._saving.get(descriptor)

    def _save(self, descriptor: int) -> None:
        path, status = self._held[descriptor]
        now, paused = os.fstat(descriptor), list[int]()
        timer = threading.Timer(_break_time() * 0.7, _pause_writers, [now.st_ino, paused])
        timer.start()
        try:
            if status_of(now)[1:3] == status[1:3]:  # Or it had changed before the lease began.
                copy(f"/proc/self/fd/{descriptor}", os.path.join(self._copies, content_id(status)))
        except OSError as error:
            if now.st_nlink:  # The writer is left waiting, for the stop that this line causes.
                print(f"{path!r} cannot be saved ({error.strerror})", file=sys.stderr, flush=True)
                return
        finally:
            timer.cancel()
            timer.join()
            for pid in paused:
                with suppress(OSError):
                    os.kill(pid, signal.SIGCONT)
        with self._lock:
            del self._held[descriptor], self._saving[descriptor]
            self._descriptors.pop(status, None)
            os.close(descriptor)


def _break_time() -> float:
    """After this long, the system lets a writer in whether or not we are done."""
    with suppress(OSError), open("/proc/sys/fs/lease-break-time") as setting:
        return float(setting.read()) or threading.TIMEOUT_MAX
    return 45


def _pause_writers(inode: int, paused: list[int]) -> None:
    """In the list of locks, those who wait for a lease follow it, under the same number."""
    number = None
    with open("/proc/locks") as locks:
        for words in map(str.split, locks):
            if words[1] == "LEASE" and words[5].endswith(f":{inode}"):
                number = words[0]
            elif words[0] == number and words[3] == "BREAKER" and int(words[5]) > 0:
                with suppress(OSError):
                    os.kill(int(words[5]), signal.SIGSTOP)
                    paused.append(int(words[5]))


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    holder = Holder(sys.argv[1])
    threading.Thread(target=holder.serve_writers, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while True:
            order, argument = marshal.loads(marshal.load(sys.stdin.buffer))
            marshal.dump(getattr(holder, order)(argument), sys.stdout.buffer)
            sys.stdout.buffer.flush()
    holder.finish()
    os._exit(0)
