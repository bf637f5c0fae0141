"""Sends output to one cell, from any thread and after other cells have started."""

import uuid
from collections.abc import Mapping
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipykernel import kernel_of
from truffle_magic.core.result import MimeBundle


class Publisher:
    """Made while the cell is the current one. In a terminal, it can only add plain output."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.kernel = kernel_of(shell)
        self.request: dict[str, Any] = self.kernel.get_parent("shell") if self.kernel else {}

    @property
    def cell_id(self) -> str | None:
        cell_id = (self.request.get("metadata") or {}).get("cellId")
        return cell_id if isinstance(cell_id, str) and cell_id else None

    @property
    def has_a_user(self) -> bool:
        """False under nbconvert, papermill and nbval."""
        if self.kernel:
            return bool(self.request.get("content", {}).get("allow_stdin"))
        return bool(getattr(self._shell, "pt_app", None))

    def open_slot(self, data: MimeBundle | None = None) -> str:
        """Empty until it is updated, because nbval compares all but updates."""
        slot = uuid.uuid4().hex
        self._send("display_data", data=data or {}, metadata={}, transient={"display_id": slot})
        return slot

    def update(self, slot: str, data: MimeBundle, metadata: Mapping[str, Any] = {}) -> None:
        transient = {"display_id": slot}
        self._send("update_display_data", data=data, metadata=metadata, transient=transient)

    def clear(self, *, wait: bool) -> None:
        self._send("clear_output", wait=wait)

    def display(self, data: MimeBundle, metadata: Mapping[str, Any] = {}) -> None:
        if self.kernel:
            self._send("display_data", data=data, metadata=metadata, transient={})
        else:
            self._shell.display_pub.publish(dict(data), dict(metadata))

    def _send(self, kind: str, **content: Any) -> None:
        if kernel := self.kernel:
            kernel.session.send(kernel.iopub_socket, kind, content, self.request, b"display_data")
