"""How a reader tells that a job's holder lives, and reaches it: a lock, and a socket.

Windows cannot rename a folder that holds an open file, and its Python has no Unix sockets. So there
the lock's file names the holder's process, and the socket's file gives a port and its password.
"""

import hmac
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from truffle_magic.process.trees import Platform

if sys.platform == "win32":
    _FAMILY = socket.AF_INET
else:
    import fcntl

    _FAMILY = socket.AF_UNIX

LOCK, SOCKET = "lock", "socket"
_MAX_SOCKET_PATH = 100
_LOOPBACK = "127.0.0.1"
_SECONDS_FOR_PASSWORD = 1.0


class Listener:
    """Makes this process the holder of the current folder, for as long as it lives."""

    def __init__(self) -> None:
        self._password = b""
        if sys.platform == "win32":
            Path(LOCK).write_text(_identity(os.getpid()))
            self.socket = socket.create_server((_LOOPBACK, 0))
            self._password = os.urandom(16).hex().encode()
            Path(SOCKET).write_bytes(b"%d %s" % (self.socket.getsockname()[1], self._password))
        else:
            fcntl.flock(os.open(LOCK, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
            self.socket = socket.socket(_FAMILY)
            self.socket.bind(SOCKET)
        self.socket.listen(socket.SOMAXCONN)

    def accept(self) -> socket.socket:
        reader, _ = self.socket.accept()
        if self._password:
            given = b""
            reader.settimeout(_SECONDS_FOR_PASSWORD)
            with suppress(OSError):
                given = reader.recv(len(self._password))
            if not hmac.compare_digest(given, self._password):
                reader.close()
                raise PermissionError
        return reader


def is_locked(folder: str) -> bool:
    """Raises OSError if the job has no lock."""
    with open(os.path.join(folder, LOCK)) as lock:
        if sys.platform == "win32":
            pid, _, born = (holder := lock.read()).partition(" ")
            return bool(born and pid.isdigit() and holder == _identity(int(pid)))
        else:  # noqa: RET505 (so that mypy skips it)
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False


def connect(folder: str) -> socket.socket | None:
    link = socket.socket(_FAMILY)
    with suppress(OSError, ValueError):
        if sys.platform != "win32":
            with _address(folder) as address:
                link.connect(address)
            return link
        if is_locked(folder):  # Or the port is not the holder's, as on another host.
            port, password = Path(folder, SOCKET).read_bytes().split()
            link.connect((_LOOPBACK, int(port)))
            link.sendall(password)
            return link
    link.close()
    return None


def _identity(pid: int) -> str:
    process = Platform.look_up(pid)
    return f"{pid} {process.born}" if process and process.alive else ""


@contextmanager
def _address(folder: str) -> Iterator[str]:
    """An address holds about 100 bytes, so a long path is reached by a short cut."""
    if len(os.fsencode(address := os.path.join(folder, SOCKET))) <= _MAX_SOCKET_PATH:
        yield address
    elif os.path.isdir("/proc/self/fd"):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{descriptor}/{SOCKET}"
        finally:
            os.close(descriptor)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as near:
            os.symlink(folder, os.path.join(near, "job"))
            yield os.path.join(near, "job", SOCKET)
