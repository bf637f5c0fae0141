"""Routes a running cell's prints and displays, so that clearing the live view erases none.

It works on the stream objects themselves. Replacing ``sys.stdout`` would miss logging handlers,
and what ipykernel forwards from the file descriptors.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.internals import descriptor_pipe, patch
from truffle_magic.core.limits import Limits
from truffle_magic.display.bundles import storable
from truffle_magic.jupyter.view.captured import Captured

SAFE_TO_INTERRUPT = True  # A print loop spends most of its time here.

_END_MARK = "\x1f"  # One byte, so never split, and one that terminals ignore.
_SECONDS_TO_DRAIN = 1.0

_current: ContextVar[Captured | None] = ContextVar("captured", default=None)


class Capture:
    def __init__(
        self, shell: InteractiveShell, request: Mapping[str, Any], on_stray: Callable[[], object]
    ) -> None:
        self.stray = Captured(Limits())
        """What was bound for this cell, but came from outside any `into` block."""
        self._shell, self._on_stray = shell, on_stray
        self._request_id = request.get("header", {}).get("msg_id")
        self._pid = os.getpid()
        self._installed = False
        self._target: Captured | None = None
        self._drained = threading.Event()
        self._other_threads: set[threading.Thread] = set()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as undo:
            for descriptor, stream in enumerate([sys.stdout, sys.stderr], 1):
                if hasattr(stream, "__dict__"):
                    undo.callback(patch(stream, "write", self._writer(stream, descriptor)))
            for name, replacement in self._display_methods(self._shell.display_pub).items():
                undo.callback(patch(self._shell.display_pub, name, replacement))
            self._installed = True
            try:
                yield
            finally:
                self._installed = False  # Someone may have kept one of the replacements.

    @contextmanager
    def into(self, target: Captured) -> Iterator[None]:
        """Take the output of the block, of its tasks and threads, and of any child process."""
        forwarders = {getattr(s, "watch_fd_thread", None) for s in (sys.stdout, sys.stderr)}
        self._other_threads = set(threading.enumerate()) - forwarders
        self._target, token = target, _current.set(target)
        try:
            yield
        finally:
            self._target = None
            _current.reset(token)

    def drain_descriptors(self) -> None:
        """Wait until ipykernel has forwarded what child processes and C code have written."""
        for descriptor, stream in enumerate([sys.stdout, sys.stderr], 1):
            pipe = descriptor_pipe(stream)
            with suppress(OSError):
                if pipe is not None and os.path.sameopenfile(pipe, descriptor):
                    self._drained.clear()
                    os.write(descriptor, _END_MARK.encode())
                    self._drained.wait(_SECONDS_TO_DRAIN)

    def owns_caller(self) -> bool:
        """Whether the caller is running on behalf of the current `into` block."""
        return self._target is not None and (
            _current.get() is self._target or threading.current_thread() not in self._other_threads
        )

    def _destination(self, source: object) -> Captured | None:
        if not self._installed:
            return None
        if self.owns_caller():
            return self._target
        bound_for = getattr(source, "parent_header", {}).get("msg_id")
        if bound_for is None or bound_for != self._request_id:
            return None
        self._on_stray()
        return self.stray

    def _writer(self, stream: Any, descriptor: int) -> Callable[[str], Any]:
        original = stream.write
        forwarder = getattr(stream, "watch_fd_thread", None)

        def write(text: str) -> Any:
            if not isinstance(text, str) or not text:
                return original(text)
            if os.getpid() != self._pid:  # A forked worker, whose copy of us nobody reads.
                if not forwarder:
                    return original(text)
                with open(
                    descriptor, "w", encoding="utf-8", errors="replace", closefd=False
                ) as out:
                    return out.write(text)
            marked = _END_MARK in text and threading.current_thread() is forwarder
            if text := text.replace(_END_MARK, "") if marked else text:
                destination = self._destination(stream)
                destination.write(text) if destination else original(text)
            if marked:
                self._drained.set()
            return len(text)

        return write

    def _display_methods(self, publisher: Any) -> dict[str, Callable[..., None]]:
        original_publish, original_clear = publisher.publish, publisher.clear_output

        def publish(data: Any, *args: Any, **options: Any) -> None:
            destination = self._destination(publisher)
            display_id = (options.get("transient") or {}).get("display_id")
            if destination and not options.get("update"):
                destination.display(storable(data), display_id)
            elif not (destination and destination.update(storable(data), display_id)):
                original_publish(data, *args, **options)

        def clear_output(wait: bool = False) -> None:
            if destination := self._destination(publisher):
                destination.clear()
            else:
                original_clear(wait)

        return {"publish": publish, "clear_output": clear_output}
