"""What some Python code has printed and displayed, in order and in bounded memory."""

import html
import threading
from dataclasses import dataclass, field

from truffle_magic.core.limits import Limits
from truffle_magic.core.result import MimeBundle, Result
from truffle_magic.core.terminal import compact, resolve, strip_colour
from truffle_magic.core.text import TRUNCATED, tail
from truffle_magic.display.bundles import WIDGET_VIEW, is_figure

SAFE_TO_INTERRUPT = True  # A print loop spends most of its time here.

_MAX_ITEMS = 40


@dataclass
class _Printed:
    chunks: list[str] = field(default_factory=list)
    size: int = 0


@dataclass
class _Displayed:
    bundle: MimeBundle
    display_id: str | None


class Captured:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._items: list[_Printed | _Displayed] = []
        self._cut = False
        self._lock = threading.RLock()

    def write(self, text: str) -> None:
        room = 2 * self._limits.max_result_bytes
        with self._lock:
            if not self._items or not isinstance(printed := self._items[-1], _Printed):
                self._add(printed := _Printed())
            printed.chunks.append(text)
            printed.size += len(text)
            if printed.size > 2 * room:
                self._cut |= printed.size > 3 * room
                kept = "".join(printed.chunks)[-3 * room :]
                if redraw := kept.rfind("\r") + 1:
                    kept = compact(kept[: redraw - 1]) + kept[redraw - 1 :]
                self._cut |= len(kept) > room
                printed.chunks, printed.size = [kept[-room:]], min(room, len(kept))

    def display(self, bundle: MimeBundle, display_id: str | None = None) -> None:
        with self._lock:
            last = self._items[-1] if self._items else None
            # A figure that is also the code's value would otherwise show twice.
            if not (isinstance(last, _Displayed) and is_figure(bundle) and last.bundle == bundle):
                self._add(_Displayed(bundle, display_id))

    def update(self, bundle: MimeBundle, display_id: str | None) -> bool:
        with self._lock:
            shown = [item for item in self._items if isinstance(item, _Displayed)]
            matching = [item for item in shown if item.display_id == display_id]
            for item in matching:
                item.bundle = bundle
        return bool(matching)

    def clear(self) -> None:
        with self._lock:
            self._items = []

    def snapshot(self) -> Result:
        with self._lock:
            items = [
                "".join(item.chunks) if isinstance(item, _Printed) else item.bundle
                for item in self._items
            ]
        shown = [resolve(item) if isinstance(item, str) else _static(item) for item in items]
        texts = [item if isinstance(item, str) else _as_text(item) for item in shown]
        text = strip_colour("\n".join(text.rstrip("\n") for text in texts if text))
        kept = tail(text, self._limits)
        if self._cut:
            shown.insert(0, TRUNCATED)
        if self._cut or len(kept) < len(text):
            kept = f"{TRUNCATED} This is the end. Print less, or write to a file.\n{kept}"
        return Result(kept, shown=tuple(shown))

    def _add(self, item: _Printed | _Displayed) -> None:
        self._items.append(item)
        if len(self._items) > _MAX_ITEMS:
            del self._items[0]
            self._cut = True


def _as_text(bundle: MimeBundle) -> str:
    return str(bundle.get("text/markdown") or bundle.get("text/plain") or "")


def _static(bundle: MimeBundle) -> str | MimeBundle:
    """A widget cannot live inside a block, so it shows as text: for tqdm, its current bar."""
    if WIDGET_VIEW not in bundle:
        return bundle
    from ipywidgets import widget_serialization

    reference = f"IPY_MODEL_{bundle[WIDGET_VIEW]['model_id']}"
    widget = widget_serialization["from_json"](reference, None)
    if isinstance(widget, str):  # It has been closed, as a bar with leave=False is.
        return ""
    if type(widget).__module__ != "tqdm.notebook":
        return _as_text(bundle)
    left, _, right = widget.children  # Not its repr, which fails once the bar has been collected.
    return " ".join(html.unescape(f"{left.value} {right.value}").split())
