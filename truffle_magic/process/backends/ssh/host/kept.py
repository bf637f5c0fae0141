"""A kept job writes its news to files, from which any later session sends what was missed."""

import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress

assert sys.platform != "win32"

from truffle_magic.process.backends.ssh.host.channel import Channel, Link, Refusal
from truffle_magic.process.backends.ssh.host.script import STATE, run_script
from truffle_magic.process.keeper.messages import encode
from truffle_magic.process.keeper.supervisor import silence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ROOT = f"{STATE}/kept"
_ORDERS, _RECORD = "orders", "job.json"
_PART_BYTES = 8 << 20
_READ_BYTES = 1 << 20  # More than the longest line.
_READER_SECONDS = 1.0
_BRISK_SECONDS, _IDLE_SECONDS = 0.002, 0.1


def follow_kept(order: "dict[str, Any]", link: Link) -> None:
    folder = os.path.join(os.path.expanduser(ROOT), order["keep"])
    try:
        if os.path.isdir(folder) and _is_this_job(folder, order):
            link.send("found")
        elif order["has_started"]:
            return link.send("lost")
        else:
            _start(folder, order)
    except OSError as error:
        raise Refusal(
            f"cannot keep a job in {ROOT}: {error.strerror}. Fix that and retry."
        ) from None
    return _follow(folder, order["position"], link)


def _is_this_job(folder: str, order: "dict[str, Any]") -> bool:
    """Another that has ended makes way."""
    with open(os.path.join(folder, _RECORD)) as file:
        record = json.load(file)
    if record["node"] != os.uname().nodename:  # Login nodes share a name and a home.
        raise Refusal(
            f"led to another machine than {record['node']}, which has this job. Connect to that "
            f"one, or if the job has ended, remove {folder}."
        )
    if record["digest"] == order["digest"]:
        return True
    if _tell(folder, b""):
        raise Refusal(
            "still runs this job with another script or other options, so nothing was started. "
            "Run the earlier cell to pick it up, or give another name."
        )
    shutil.rmtree(folder)
    return False


def _start(folder: str, order: "dict[str, Any]") -> None:
    """The folder appears whole, and of two starts at once only one can rename it into place."""
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    draft = tempfile.mkdtemp(dir=os.path.dirname(folder))
    try:
        with open(os.path.join(draft, _RECORD), "w") as file:
            json.dump({"node": os.uname().nodename, "digest": order["digest"]}, file)
        os.mkfifo(os.path.join(draft, _ORDERS), 0o600)
        orders = os.open(os.path.join(draft, _ORDERS), os.O_RDWR)
        first = _create_part(draft, 0)
        os.rename(draft, folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if not os.fork():
        try:
            _hold(order, _Spool(folder, orders, first))
        finally:
            os._exit(0)
    order["job_files"] = ""  # They are the holder's to remove.
    os.close(orders)
    os.close(first)


def _hold(order: "dict[str, Any]", spool: Channel) -> None:
    os.setsid()
    silence(0, 1, 2)
    try:
        run_script(order, spool)
    except Refusal as refusal:
        spool.send("refused", str(refusal))
    spool.flush()


class _Spool(Channel):
    """Each part is named for the position at which it begins, and holds whole lines."""

    def __init__(self, folder: str, orders: int, first: int) -> None:
        super().__init__(orders, first)
        self._folder, self._begins, self._written = folder, 0, 0
        self._read, self._read_at = 0, -_READER_SECONDS

    @property
    def has_room(self) -> bool:
        """A flood keeps the pace of its reader, if it has one, or a stop would queue behind it."""
        has_reader = time.monotonic() - self._read_at < _READER_SECONDS
        return super().has_room and not (has_reader and self._written - self._read > _READ_BYTES)

    def _hear(self, data: bytes) -> None:
        super()._hear(data)
        for kind, position in self.orders:
            if kind == "read":
                self._read, self._read_at = position, time.monotonic()

    def _write(self) -> None:
        try:
            super()._write()
            self._written = self._begins + os.fstat(self._sink).st_size
            if not self._backlog and self._written - self._begins > _PART_BYTES:
                full, self._sink = self._sink, _create_part(self._folder, self._written)
                self._begins = self._written
                os.close(full)
        except OSError:
            time.sleep(_IDLE_SECONDS)  # The disk is full, until a session takes some away.


def _follow(folder: str, position: int, link: Link) -> None:
    pause = 0.0
    while True:
        link.wait(pause)
        pause = min(max(1.2 * pause, _BRISK_SECONDS), _IDLE_SECONDS)
        while link.orders:
            kind, number = link.orders.pop(0)
            if kind == "done":
                return shutil.rmtree(folder, ignore_errors=True)
            if kind == "end":
                _tell(folder, encode([kind, number]))
                pause = _BRISK_SECONDS
            else:
                _drop_parts(folder, before=number)
        is_held = _tell(folder, encode(["read", position]))  # First: it writes all before it goes.
        if link.has_room:
            start, lines = _read(folder, position)
            if start > position:
                link.send("skipped")
            position = start
            for line in lines:
                position += len(line)
                link.pass_on(line, position)
            if lines:
                pause = 0
            elif not is_held:
                link.send("lost")
                pause = _IDLE_SECONDS


def _tell(folder: str, order: bytes) -> bool:
    """Whether the job's holder is there to listen."""
    try:
        orders = os.open(os.path.join(folder, _ORDERS), os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with suppress(OSError):  # It has just gone, or is far behind with its orders.
        os.write(orders, order)
    os.close(orders)
    return True


def _read(folder: str, position: int) -> tuple[int, list[bytes]]:
    """Whole lines, and where they begin, which is later if an earlier reader has had the rest."""
    parts = _parts(folder)
    begins = max([parts[0], *(part for part in parts if part <= position)])
    start = max(begins, position)
    with open(os.path.join(folder, str(begins)), "rb") as file:
        data = os.pread(file.fileno(), _READ_BYTES, start - begins)
    return start, data[: data.rfind(b"\n") + 1].splitlines(keepends=True)


def _drop_parts(folder: str, before: int) -> None:
    for part in [part for part in _parts(folder) if part <= before][:-1]:
        with suppress(OSError):
            os.remove(os.path.join(folder, str(part)))


def _parts(folder: str) -> list[int]:
    return sorted(int(name) for name in os.listdir(folder) if name.isdigit())


def _create_part(folder: str, begins: int) -> int:
    return os.open(os.path.join(folder, str(begins)), os.O_WRONLY | os.O_CREAT, 0o600)
