"""The box for a message to a running agent: the companion's, or else a widget."""

import math
import threading
import time
from collections.abc import Mapping
from typing import Any

from truffle_magic.compat.ipykernel import hears_clicks
from truffle_magic.display.bundles import WIDGET_VIEW
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.clicks import COMM_HANDLERS
from truffle_magic.jupyter.views.publisher import Publisher
from truffle_magic.jupyter.views.run_cache import CONTROLS

_PLACEHOLDER = "Type a message to the agent, and press Enter"
_SECONDS_APART = 0.3  # Enter sends an event and the text as two messages.


class SteeringBox:
    def __init__(self, publisher: Publisher, run: CellRun) -> None:
        self._publisher, self._run = publisher, run
        self._slot, self._shown = "", False
        self._field: _Field | None = None

    def update(self) -> None:
        publisher, field = self._publisher, self._field
        wanted = publisher.has_a_user and self._run.takes_messages
        if wanted == self._shown and not (field and field.is_spent()):
            return
        self._shown, self._field = wanted, None
        if field:
            # JupyterLab hides for good the view of a widget that closes, so the next needs another.
            publisher.update(self._slot, {"text/plain": ""})
            field.close()
        bundle: dict[str, object] = {}
        if wanted and publisher.cached:
            bundle[CONTROLS] = {"run": publisher.cached.id, "steering": _PLACEHOLDER}
        if wanted and not publisher.has_companion and hears_clicks(publisher.kernel):
            self._field = _Field(self._run, field.draft if field else "")
            bundle[WIDGET_VIEW] = self._field.view
        if bundle or self._slot:
            self._slot = self._slot or publisher.open_slot("controls")
            publisher.update(self._slot, {"text/plain": "", **bundle})

    def close(self) -> None:
        field, self._field = self._field, None
        if field:
            field.close()
            if field.draft.strip():
                self._run.note_unsent(field.draft)


class _Field:
    """Serves for one text. A widget sends no second until the busy kernel has said `idle`."""

    def __init__(self, run: CellRun, draft: str) -> None:
        import ipywidgets

        self.draft, self._run = draft, run
        self._changed = self._entered = False
        self._heard_at = math.inf
        self._lock = threading.Lock()
        layout = ipywidgets.Layout(width="98%")
        self._widget = ipywidgets.Text(
            draft, placeholder=_PLACEHOLDER, continuous_update=False, layout=layout
        ).add_class("truffle-steering")
        self.view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
        COMM_HANDLERS[self._widget.model_id] = self._hear

    def is_spent(self) -> bool:
        with self._lock:
            if time.monotonic() - self._heard_at < _SECONDS_APART:
                return False
            self._send_if_entered()
            return True

    def close(self) -> None:
        widget = self._widget
        del COMM_HANDLERS[widget.model_id]
        for part in (widget, widget.layout, widget.style):
            part.close()

    def _hear(self, data: Mapping[str, Any]) -> bool:
        """Leaving the box sends its text too, and that is only a draft."""
        with self._lock:
            if isinstance(text := data.get("state", {}).get("value"), str):
                self.draft, self._changed = text, True
            elif data.get("content") == {"event": "submit"}:
                self._entered = True
            else:
                return False
            self._heard_at = time.monotonic()
            if self._changed:
                self._send_if_entered()
        return True

    def _send_if_entered(self) -> None:
        if self._entered and self._run.steer(self.draft):
            self.draft = ""
