"""A script on another machine, as its owner sees it. It offers what a `WatchedTree` does."""

import json
import os
import socket
import subprocess
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

from truffle_magic.core.work import Waiting
from truffle_magic.process import tether
from truffle_magic.process.exit import Exit
from truffle_magic.process.launch import Launch
from truffle_magic.process.places.owner import ERR, FRAME, NEWS, OUT, Order

_LOST = "The process that followed the command died, so nobody knows how the command ended."


class _Link:
    """Closes with its last reference, or its number could be reused under an `end` elsewhere."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        weakref.finalize(self, end.close).atexit = False


class PlacedTree:
    keyboard = None

    def __init__(
        self,
        launch: Launch,
        *,
        grace: float,
        timeout: float | None,
        tty: bool,
        apart: bool,
        keep: str | None = None,
    ) -> None:
        assert launch.away
        self.waiting: Waiting | None = None
        self.notes: tuple[str, ...] = ()
        self.status = "starting"
        self.lingering = False
        """After `pump`: the script has left processes running."""
        self.abandoned = False
        """After `pump`: its proxy was killed."""
        self.on_news: Callable[[], object] = lambda: None
        self._stopped, self._if_lost = False, ""
        order = Order(
            **asdict(launch.away),
            script=os.fsdecode(launch.script),
            timeout=timeout,
            grace=grace,
            tty=tty,
            apart=apart,
            keep=keep,
        )
        near, far = socket.socketpair()
        self._link: _Link | None = _Link(near)
        sent = json.dumps([os.getpid(), far.fileno(), asdict(order)]).encode()
        with far, replace(launch, script=sent).script_file() as stdin:
            self._proxy = subprocess.Popen(
                # By this path, the stop of Python code knows it for ours, and leaves it to its job.
                [*tether.module_argv(f"{__package__}.proxy"), os.path.dirname(__file__)],
                stdin=stdin,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=launch.cwd,
                env=launch.env,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        self.pid = self._proxy.pid

    def end(self, grace: float) -> None:
        self._stopped = True
        self._order(b"end %r" % float(grace))

    def leave(self) -> None:
        """This machine is shutting down, which need not end a kept job on another."""
        self._proxy.terminate()

    def bequeath(self, will: bytes) -> None:
        self._order(b"will " + will)

    def pump(self, write: Callable[[bytes, bytes, bytes], object]) -> Exit:
        """Pass on the output until the script has ended."""
        assert self._link
        ending = None
        with suppress(OSError), self._link.socket.makefile("rb") as frames:
            while not ending and len(head := frames.read(FRAME.size)) == FRAME.size:
                kind, size = FRAME.unpack(head)
                if len(data := frames.read(size)) < size:
                    break
                if kind == NEWS:
                    ending = self._hear(json.loads(data))
                    self.on_news()
                else:
                    write(data, data * (kind == OUT), data * (kind == ERR))
        if not ending:
            self.abandoned = True
            self.notes += (f"{_LOST} {self._if_lost}".strip(),)
            ending = Exit(255, reason="out of reach")
        return replace(ending, stopped=ending.stopped or self._stopped)

    def release(self, on_swept: Callable[[], object]) -> None:
        if self.lingering:
            self._proxy.wait()
        on_swept()
        self._proxy.wait()
        self._link = None

    def _hear(self, news: object) -> Exit | None:
        match news:
            case {"status": str(text)}:
                self.status = text
            case {"note": str(line)}:
                self.notes += (line,)
            case {"waiting": [names, deadline]}:
                self.waiting = Waiting(tuple(names), deadline) if names else None
            case {"if_lost": str(line)}:
                self._if_lost = line
            case {"exit": dict(fields), **more}:
                self.lingering = bool(more)
                return Exit(**fields)
        return None

    def _order(self, order: bytes) -> None:
        with suppress(OSError):  # The proxy has finished.
            if link := self._link:
                link.socket.send(order + b"\n", socket.MSG_DONTWAIT)
