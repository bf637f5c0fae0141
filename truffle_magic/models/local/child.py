"""A program that no interrupt reaches and that cannot outlive this process."""

from __future__ import annotations

import os
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress

import anyio
import psutil

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.process.tether import tethered

_KEPT_LINES = 200
_PATIENCE = 5  # A process that is stuck on a network disk outlasts even SIGKILL.


class Child:
    """Starts at once. It belongs to no event loop, since a script has a new one for each turn."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self.ended = AbortSignal()  # Used as a one-time event.
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        try:
            self._keeper = subprocess.Popen(
                tethered(argv),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Not the notebook's folder: llama.cpp loads libraries from the current one.
                cwd=os.path.dirname(argv[0]),
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            raise TruffleError(
                f"Cannot start {argv[0]}: {error.strerror}. Fix that and retry."
            ) from None
        self._root = psutil.Process(self._keeper.pid)
        self._seen: set[psutil.Process] = set()
        self._reader = threading.Thread(target=self._read, name="truffle-local", daemon=True)
        self._reader.start()

    @property
    def lines(self) -> list[str]:
        """The last lines of its output."""
        return list(self._lines.copy())

    @property
    def status(self) -> int | None:
        """As a shell gives it: 128 + N for signal N."""
        code = self._keeper.returncode
        return 128 - code if code is not None and code < 0 else code

    def processes(self) -> set[psutil.Process]:
        with suppress(psutil.Error):
            self._seen |= set(self._root.children(recursive=True))
        return {self._root, *self._seen}

    def interrupt(self) -> None:
        """Give it SIGINT and a moment to clean up."""
        self._keeper.terminate()

    def kill(self) -> None:
        for process in self.processes() - {self._root}:
            with suppress(psutil.Error):
                process.kill()
        self.interrupt()

    async def settle(self) -> None:
        """Return once it is gone, even within a cancelled scope."""
        with anyio.move_on_after(_PATIENCE, shield=True):
            await self.ended.wait()
            self._reader.join()

    def _read(self) -> None:
        with self._keeper:
            for line in self._keeper.stdout or ():
                self._lines.append(line.decode(errors="replace").rstrip())
        self.ended.abort()
