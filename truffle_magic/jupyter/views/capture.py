"""Routes a running cell's prints and displays, so that clearing the live view erases none.

It works on the stream objects themselves. Replacing ``sys.stdout`` would miss logging handlers,
and what ipykernel forwards from the file descriptors.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipykernel import forwarding
from truffle_magic.core.limits import Limits
from truffle_magic.core.milestone import Milestone
from truffle_magic.core.patching import patched
from truffle_magic.core.result import Display
from truffle_magic.display.bundles import storable, storable_metadata
from truffle_magic.jupyter.views.captured import Captured
from truffle_magic.jupyter.views.origin import Origin
from truffle_magic.stop.owner import Owner, current_owner

SAFE_TO_INTERRUPT = True  # A print loop spends most of its time here.

_END_MARK = "\x1f"  # One byte, so never split, and one that terminals ignore.
_SECONDS_TO_DRAIN = 1.0


class Capture:
    def __init__(self, shell: InteractiveShell) -> None:
        self.stray: Captured | None = None
        """What was bound for this cell, but came from outside any `into` block."""
        self._shell = shell
        self._request_id = Origin(shell).id
        self._pid = os.getpid()
        self._installed = False
        self._target: tuple[Captured, Owner] | None = None
        self._drained = Milestone()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as undo:
            for descriptor, stream in enumerate([sys.stdout, sys.stderr], 1):
                if hasattr(stream, "__dict__"):
                    undo.enter_context(patched(stream, "write", self._writer(stream, descriptor)))
            for name, replacement in self._display_methods(self._shell.display_pub).items():
                undo.enter_context(patched(self._shell.display_pub, name, replacement))
            self._installed = True
            try:
                yield
            finally:
                self._installed = False  # Someone may have kept one of the replacements.

    @contextmanager
    def into(self, target: Captured, owner: Owner) -> Iterator[None]:
        """Take the output of `owner`, and all that reaches the descriptors, as a child's does."""
        self._target = target, owner
        try:
            yield
        finally:
            self._drain_descriptors()
            self._target = None

    def _drain_descriptors(self) -> None:
        """Wait until ipykernel has forwarded what child processes and C code have written."""
        for descriptor, stream in enumerate([sys.stdout, sys.stderr], 1):
            _, pipe = forwarding(stream)
            with suppress(OSError):
                if pipe is not None and os.path.sameopenfile(pipe, descriptor):
                    self._drained = Milestone()
                    os.write(descriptor, _END_MARK.encode())
                    self._drained.join(_SECONDS_TO_DRAIN)

    def _destination(self, source: object, *, forwarded: bool = False) -> Captured | None:
        if not self._installed:
            return None
        if (target := self._target) and (forwarded or current_owner() is target[1]):
            return target[0]
        bound_for = getattr(source, "parent_header", {}).get("msg_id")
        if bound_for is None or bound_for != self._request_id:
            return None
        self.stray = self.stray or Captured(Limits())
        return self.stray

    def _writer(self, stream: Any, descriptor: int) -> Callable[[str], Any]:
        original = stream.write
        forwarder = forwarding(stream)[0]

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
            forwarded = threading.current_thread() is forwarder
            marked = forwarded and _END_MARK in text
            if marked:
                text = text.replace(_END_MARK, "")
            if text:
                destination = self._destination(stream, forwarded=forwarded)
                if destination:
                    destination.write(text)
                else:
                    original(text)
            if marked:
                self._drained.reach()
            return len(text)

        return write

    def _display_methods(self, publisher: Any) -> dict[str, Callable[..., None]]:
        original_publish, original_clear = publisher.publish, publisher.clear_output

        def publish(data: Any, metadata: Any = None, *args: Any, **options: Any) -> None:
            if destination := self._destination(publisher):
                shown = Display(storable(data), storable_metadata(metadata))
                display_id = (options.get("transient") or {}).get("display_id")
                if not options.get("update"):
                    destination.display(shown, display_id)
                    return
                if destination.update(shown, display_id):
                    return
            original_publish(data, metadata, *args, **options)

        def clear_output(wait: bool = False) -> None:
            if destination := self._destination(publisher):
                destination.clear(wait=wait)
            else:
                original_clear(wait)

        return {"publish": publish, "clear_output": clear_output}
