"""The Stop button, in whichever form works on this kernel."""

from collections.abc import Callable

from truffle_magic.display.frames import interrupt_button
from truffle_magic.jupyter.view.clicks import CLICK_HANDLERS
from truffle_magic.jupyter.view.publisher import Publisher

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class WidgetButton:
    """Needs ipykernel 7, where `take_click` hears the click while the main thread is busy."""

    def __init__(self, publisher: Publisher, press: Callable[[], object]) -> None:
        import ipywidgets  # Slow, so not before the first cell.

        self._widget = ipywidgets.Button(
            description="Stop",
            icon="stop",
            tooltip="Stop this cell and all that it started",
            layout=ipywidgets.Layout(width="92px"),
        ).add_class("truffle-stop")
        self._id = self._widget.model_id
        CLICK_HANDLERS[self._id] = press
        self._widget.on_click(lambda _: press())  # For a job that outlives %unload_ext.
        view = {"version_major": 2, "version_minor": 0, "model_id": self._id}
        self.slot = publisher.open_slot({WIDGET_VIEW: view})

    def relabel(self, label: str) -> None:
        self._widget.description = label

    def close(self) -> None:
        del CLICK_HANDLERS[self._id]
        for widget in (self._widget, self._widget.layout, self._widget.style):
            widget.close()


class InterruptButton:
    """For ipykernel 6: plain HTML that has JupyterLab interrupt the kernel."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._label = ""
        self.slot = publisher.open_slot()
        self.relabel("Stop")

    def relabel(self, label: str) -> None:
        if label != self._label:
            self._label = label
            html = interrupt_button(label, "truffle-stop")
            self._publisher.update(self.slot, {"text/html": html, "text/plain": ""})

    def close(self) -> None:
        pass
