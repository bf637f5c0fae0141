"""The Stop button, in each form that a front end may be able to draw."""

from collections.abc import Callable, Mapping
from typing import Any

from truffle_magic.compat.ipykernel import hears_clicks
from truffle_magic.core.result import MimeBundle
from truffle_magic.display.bundles import WIDGET_VIEW
from truffle_magic.display.frames import interrupt_button
from truffle_magic.jupyter.views.clicks import COMM_HANDLERS
from truffle_magic.jupyter.views.publisher import Publisher
from truffle_magic.jupyter.views.run_cache import CONTROLS


class Button:
    """The companion draws its own. Else it is a widget, or HTML that interrupts the kernel."""

    def __init__(self, publisher: Publisher, press: Callable[[], object], *, busy: bool) -> None:
        self._publisher, self._label = publisher, "Stop"
        needs_ours = not publisher.has_companion
        self._widget = _widget(press) if needs_ours and hears_clicks(publisher.kernel) else None
        # Others would draw JupyterLab's button, and do nothing on a click.
        self._interrupts = needs_ours and busy and not (self._widget or publisher.other_front_end)
        self._slot = publisher.open_slot("controls", self._bundle())

    def relabel(self, label: str) -> None:
        """Without a label, it does not show."""
        if label != self._label:
            self._label = label
            if self._widget:
                self._widget.description = label
            self._publisher.update(self._slot, self._bundle())

    def close(self) -> None:
        if widget := self._widget:
            del COMM_HANDLERS[widget.model_id]
            for part in (widget, widget.layout, widget.style):
                part.close()

    def _bundle(self) -> MimeBundle:
        bundle: dict[str, object] = {"text/plain": ""}
        if not self._label:
            return bundle
        if cached := self._publisher.cached:
            kills = self._label != "Stop"
            bundle[CONTROLS] = {"run": cached.id, "button": {"label": self._label, "kills": kills}}
        if self._widget:
            view = {"version_major": 2, "version_minor": 0, "model_id": self._widget.model_id}
            bundle[WIDGET_VIEW] = view
        elif self._interrupts:
            bundle["text/html"] = interrupt_button(self._label, "truffle-stop")
        return bundle


def _widget(press: Callable[[], object]) -> Any:
    import ipywidgets  # Slow, so not before the first cell that needs it.

    widget = ipywidgets.Button(
        description="Stop",
        icon="stop",
        tooltip="Stop this cell and all that it started",
        layout=ipywidgets.Layout(width="92px"),
    ).add_class("truffle-stop")

    def hear(data: Mapping[str, Any]) -> bool:
        if is_click := data.get("content") == {"event": "click"}:
            press()
        return is_click

    COMM_HANDLERS[widget.model_id] = hear
    widget.on_click(lambda _: press())  # For a job that outlives %unload_ext.
    return widget
