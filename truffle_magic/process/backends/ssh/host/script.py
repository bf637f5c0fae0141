"""Run the script under a keeper, and pass on what both say."""

import _socket  # `socket` imports enum and selectors.
import binascii
import os
import select
import sys
import time

assert sys.platform != "win32"

from truffle_magic.process import keeper
from truffle_magic.process.backends.ssh.host.channel import Channel, Refusal
from truffle_magic.process.keeper import transfer
from truffle_magic.process.keeper.main import main as run_keeper
from truffle_magic.process.keeper.messages import Decoder, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

STATE = "~/.local/state/truffle"
_STRAGGLER_SECONDS = 0.05  # For the likes of `exec > >(tee log)` to finish after the shell.
_LAST_READS = 32
_LOOK_SECONDS = 0.25


def run_script(order: "dict[str, Any]", channel: Channel) -> None:
    folder = os.path.expanduser(order["cwd"] or os.curdir)
    try:
        os.chdir(folder)
    except OSError as error:
        raise Refusal(f"cannot run in {folder}: {error.strerror}. Name a folder there.") from None
    files = private_folder(order["files"])
    try:
        _Script(order, files, channel).follow()
    finally:
        remove(files)
        remove(order["job_files"])


class _Script:
    def __init__(self, order: "dict[str, Any]", files: str, channel: Channel) -> None:
        self._channel, self._kind = channel, "marked" if order["apart"] else "output"
        script = _unnamed_file(order["script"], files)
        self._control, far = (end.detach() for end in _socket.socketpair())
        self._output, sink = _open_terminal(*order["tty"]) if order["tty"] else os.pipe()
        owner = os.getpid()
        if not (pid := os.fork()):
            _become_keeper(order, files, owner, [script, sink, sink], far, self._output)
        for descriptor in (script, far, sink):
            os.close(descriptor)
        channel.send("started", pid)
        folder = order["job_files"]
        self._returned = folder and transfer.Sender(os.path.join(folder, transfer.OUT))
        self._pieces: Iterator[transfer.Piece] = iter(())
        self._look_at = 0.0

    def follow(self) -> None:
        channel, news, flowing, ended = self._channel, Decoder(), True, False
        while True:
            outputs = [self._output] if flowing and channel.has_room else []
            ready = channel.wait(self._send_a_piece(), self._control, *outputs)
            while channel.orders:
                kind, seconds = channel.orders.pop(0)
                if kind == "end":
                    self._order(kind, seconds)
            if self._output in ready:
                flowing = self._pass_on()
            if self._control not in ready:
                continue
            if not (data := keeper.read(self._control)):
                return channel.send("gone" if ended else "lost")
            for kind, *words in news.feed(data):
                if kind == "gone":
                    return channel.send(kind)
                if kind == "exit":
                    self._read_rest(_STRAGGLER_SECONDS if words[1] == "lingering" else 0)
                    self._order("drain")
                    flowing, ended = False, True
                    self._send_the_rest()
                channel.send(kind, *words)

    def _send_a_piece(self) -> float:
        """Of the files that the job sends back. Returns how long the next can wait."""
        if not (self._returned and self._channel.has_room):
            return 1
        if piece := next(self._pieces, None):
            self._send(*piece)
            return 0
        if time.monotonic() >= self._look_at:
            self._pieces = self._returned.pieces()
            self._look_at = time.monotonic() + _LOOK_SECONDS
            return 0
        return _LOOK_SECONDS

    def _send_the_rest(self) -> None:
        for pieces in (self._pieces, self._returned.pieces()) if self._returned else ():
            for piece in pieces:
                while not self._channel.has_room:
                    self._channel.wait(1)
                if ["end", 0] in self._channel.orders:  # The user will not wait.
                    return
                self._send(*piece)

    def _send(self, name: str, offset: int, data: bytes) -> None:
        self._channel.send("piece", name, offset, binascii.b2a_base64(data).decode())

    def _pass_on(self) -> bool:
        if data := keeper.read(self._output):
            self._channel.send(self._kind, binascii.b2a_base64(data, newline=False).decode())
        return bool(data)

    def _read_rest(self, patience: float) -> None:
        until = time.monotonic() + patience
        for _ in range(_LAST_READS):
            ready, _, _ = select.select([self._output], [], [], max(0, until - time.monotonic()))
            if not (ready and self._pass_on()):
                return

    def _order(self, *words: object) -> None:
        try:
            os.write(self._control, encode(words))
        except OSError:
            return  # The keeper has finished.


def _become_keeper(
    order: "dict[str, Any]", files: str, owner: int, streams: list[int], control: int, output: int
) -> None:
    try:
        os.setsid()
        for stream, descriptor in enumerate(streams):
            os.dup2(descriptor, stream)
        low, high = sorted((control, output))
        for first, last in ((3, low), (low + 1, high), (high + 1, 256)):
            os.closerange(first, last)
        os.environ.update(order["env"])
        if order["job_files"]:
            os.environ["TRUFFLE_FILES"] = order["job_files"]
        if os.environ.get("BASH_ENV"):
            os.environ["TRUFFLE_BASH_ENV"] = os.environ["BASH_ENV"]
        os.environ["BASH_ENV"] = os.path.join(files, "prelude.sh")
        os.environ[keeper.ORPHAN_RECORD] = keeper.NO_RECORD  # If the link goes, it may still save.
        options = {name: order[name] for name in ("grace", "timeout", "apart")}
        sys.argv[1:] = keeper.arguments(
            "linux", owner, order["argv"], control=control, output=output, **options
        )
        run_keeper()
    except BaseException as error:
        print(f"The keeper failed: {error!r}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def private_folder(files: "dict[str, str]") -> str:
    """At home if possible, where nobody else can take its name once it has gone."""
    for parent in (os.path.expanduser(STATE), "/tmp"):
        folder = os.path.join(parent, f"truffle-{os.urandom(8).hex()}")
        try:
            os.makedirs(folder, 0o700)
            for name, text in files.items():
                os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(text.encode())
        except OSError as error:
            remove(folder)
            problem = error.strerror
        else:
            return folder
    raise Refusal(f"cannot write to your home or to /tmp: {problem}. Fix that and retry.")


def remove(folder: str) -> None:
    """`shutil` takes longer to import than a short script takes to run."""
    try:
        for parent, _, names in os.walk(folder, topdown=False):
            for name in names:
                os.remove(os.path.join(parent, name))
            os.rmdir(parent)
    except OSError:
        return  # A network disk keeps a file that is still open.


def _unnamed_file(text: str, folder: str) -> int:
    file = -1
    try:
        if sys.platform == "linux":
            file = os.memfd_create("script")
    except (AttributeError, OSError):  # It depends on the C library that Python was built with.
        pass
    if file < 0:
        file = os.open(path := os.path.join(folder, "script"), os.O_RDWR | os.O_CREAT, 0o600)
        os.remove(path)
    with open(file, "wb", closefd=False) as writer:
        writer.write(text.encode(errors="surrogateescape"))
    os.lseek(file, 0, os.SEEK_SET)
    return file


def _open_terminal(rows: int, columns: int) -> tuple[int, int]:
    import fcntl
    import struct
    import termios

    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    settings = termios.tcgetattr(theirs)
    settings[1] &= ~termios.OPOST  # Or each newline would gain a carriage return.
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    return ours, theirs
