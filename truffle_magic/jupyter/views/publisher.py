"""Sends output to one cell, from any thread and after other cells have started."""

import uuid
from collections.abc import Callable
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.result import MimeBundle
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.origin import Origin

_BLANK = {"text/plain": ""}


class Publisher(Origin):
    """In a terminal, it can only add plain output."""

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.cached: run_cache.CachedRun | None = None
        self._roles: dict[str, run_cache.Role] = {}

    @property
    def has_companion(self) -> bool:
        """A page signs its requests, so even its first run is spared the loading of widgets."""
        if not self.cached:
            return False
        return self.is_signed or self.request["header"]["session"] in run_cache.notebooks

    @property
    def is_signed(self) -> bool:
        signature = self.request["metadata"].get("truffle_page")
        return isinstance(signature, dict) and signature.get("protocol") == run_cache.PROTOCOL

    @property
    def is_superseded(self) -> bool:
        """Its cell has been run again, so no page shows what is sent."""
        return self.cached is not None and self.cached.id not in run_cache.runs

    def cache(self, run: CellRun, *, busy: bool) -> None:
        """From now on, what is sent is also kept for the pages that will miss it."""
        if self.cell_id and self.has_a_user:
            count = self._shell.displayhook.prompt_count
            self.cached = run_cache.CachedRun(self.request, count, run, busy=busy)

    def follow_its_cell(self) -> None:
        """A page erases a cell that it sends again, and then hears only answers to that request."""
        cached = self.cached
        if not (cached and cached.repeat) or cached.repeat is self.request or self.has_companion:
            return
        self.request = cached.repeat
        for output in cached.outputs:
            data, metadata = output["data"], output["metadata"]
            transient = {"display_id": metadata[run_cache.TAG]["slot"]}
            self._send("display_data", {"data": data, "metadata": metadata, "transient": transient})

    def once_seen(self, callback: Callable[[], object]) -> None:
        """Only the companion can tell whether a page is open. Without it, we take one to be."""
        if self.cached and self.has_companion:
            self.cached.seen.then(callback)
        elif not self.is_superseded:
            callback()

    def open_slot(self, role: run_cache.Role, data: MimeBundle | None = None) -> str:
        """Empty until it is updated, because nbval compares all but updates."""
        slot = uuid.uuid4().hex
        self._roles[slot] = role
        self._send("display_data", self._content(slot, role, data or {}, {}))
        return slot

    def update(self, slot: str, data: MimeBundle, metadata: MimeBundle | None = None) -> None:
        content = self._content(slot, self._roles[slot], data, metadata or {})
        self._send("update_display_data", content)

    def overwrite(self, slot: str, data: MimeBundle, metadata: MimeBundle) -> None:
        """Puts the final output in `slot`, and empties the others."""
        contents = [self._content(slot, "final", data, metadata)]
        contents += [
            self._content(each, "final", _BLANK, {}) for each in self._roles if each != slot
        ]
        if self.cached:
            self.cached.end()  # First, since a page asks as soon as it sees one of these.
        for content in contents:
            self._send("update_display_data", content)

    def empty_slots(self) -> None:
        for slot in self._roles:
            self._send("update_display_data", self._content(slot, "final", _BLANK, {}))

    def clear(self, *, wait: bool) -> None:
        if self.cached:
            self.cached.clear()
        self._send("clear_output", {"wait": wait})

    def display(self, data: MimeBundle, metadata: MimeBundle) -> None:
        if self.kernel:
            self._send("display_data", self._content(uuid.uuid4().hex, "final", data, metadata))
        else:
            self._shell.display_pub.publish(dict(data), dict(metadata))

    def _content(
        self, slot: str, role: run_cache.Role, data: MimeBundle, metadata: MimeBundle
    ) -> dict[str, Any]:
        if self.other_front_end:
            # None of the companion's: VS Code redraws a whole cell when any metadata changes.
            data = {kind: value for kind, value in data.items() if kind != run_cache.CONTROLS}
        elif self.cached:
            metadata = self.cached.keep(slot, role, data, metadata)
        transient = {"display_id": slot} if slot in self._roles else {}
        return {"data": data, "metadata": metadata, "transient": transient}

    def _send(self, kind: str, content: dict[str, Any]) -> None:
        kernel = self.kernel
        kernel.session.send(kernel.iopub_socket, kind, content, self.request, b"display_data")
