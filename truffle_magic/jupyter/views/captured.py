"""What some Python code has printed and displayed, in order and in bounded memory."""

import functools
import html
import threading
from dataclasses import dataclass, field

from truffle_magic.core.limits import MB, Limits
from truffle_magic.core.result import MimeBundle, Result
from truffle_magic.core.terminal import compact, resolve, strip_colour
from truffle_magic.core.text import TRUNCATED, tail
from truffle_magic.display.bundles import WIDGET_VIEW, is_figure
from truffle_magic.display.for_model import for_model, own_text

SAFE_TO_INTERRUPT = True  # A print loop spends most of its time here.

_MAX_ITEMS = 200
_MAX_CHARS = 64 * MB


@dataclass
class _Printed:
    chunks: list[str] = field(default_factory=list)
    size: int = 0


@dataclass
class _Displayed:
    bundle: MimeBundle
    display_id: str | None

    @functools.cached_property
    def text(self) -> str:
        return own_text(self.bundle) or for_model(self.bundle)

    @functools.cached_property
    def size(self) -> int:
        return sum(len(str(value)) for value in self.bundle.values())


class Captured:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._items: list[_Printed | _Displayed] = []
        self._cut = self._clear_is_due = False
        self._lock = threading.RLock()

    def write(self, text: str) -> None:
        room = 2 * self._limits.max_result_bytes
        with self._lock:
            self._clear_if_due()
            printed = self._items[-1] if self._items else None
            if not isinstance(printed, _Printed):
                printed = _Printed()
                self._add(printed)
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
            self._clear_if_due()
            last = self._items[-1] if self._items else None
            # A figure that is also the code's value would otherwise show twice.
            if not (isinstance(last, _Displayed) and is_figure(bundle) and last.bundle == bundle):
                self._add(_Displayed(bundle, display_id))

    def update(self, bundle: MimeBundle, display_id: str | None) -> bool:
        with self._lock:
            ids = [getattr(item, "display_id", False) for item in self._items]
            for n in (n for n, each in enumerate(ids) if each == display_id):
                self._items[n] = _Displayed(bundle, display_id)
        return display_id in ids

    def clear(self, *, wait: bool = False) -> None:
        """With `wait`, not until there is something to take its place."""
        with self._lock:
            self._clear_is_due = True
            if not wait:
                self._clear_if_due()

    def displays(self) -> list[MimeBundle]:
        with self._lock:
            return [item.bundle for item in self._items if isinstance(item, _Displayed)]

    def snapshot(self) -> Result:
        with self._lock:
            items = [
                "".join(item.chunks) if isinstance(item, _Printed) else item for item in self._items
            ]
        pieces = [resolve(item) if isinstance(item, str) else _static(item) for item in items]
        shown = [piece if isinstance(piece, str) else piece.bundle for piece in pieces]
        texts = [piece if isinstance(piece, str) else piece.text for piece in pieces]
        text = strip_colour("\n".join(text.rstrip("\n") for text in texts if text))
        kept = tail(text, self._limits)
        if self._cut:
            shown.insert(0, TRUNCATED)
        if self._cut or len(kept) < len(text):
            kept = f"{TRUNCATED} This is the end. Print less, or write to a file.\n{kept}"
        return Result(kept, shown=tuple(shown))

    def _clear_if_due(self) -> None:
        if self._clear_is_due:
            self._items, self._cut, self._clear_is_due = [], False, False

    def _add(self, item: _Printed | _Displayed) -> None:
        items = self._items
        items.append(item)
        while len(items) > _MAX_ITEMS or sum(each.size for each in items[:-1]) > _MAX_CHARS:
            del items[0]
            self._cut = True


def _static(item: _Displayed) -> str | _Displayed:
    """A widget cannot live inside a block, so it shows as text: for tqdm, its current bar."""
    if WIDGET_VIEW not in item.bundle:
        return item
    from ipywidgets import widget_serialization

    reference = f"IPY_MODEL_{item.bundle[WIDGET_VIEW]['model_id']}"
    widget = widget_serialization["from_json"](reference, None)
    if isinstance(widget, str):  # It has been closed, as a bar with leave=False is.
        return ""
    if type(widget).__module__ != "tqdm.notebook":
        return item.text
    left, _, right = widget.children  # Not its repr, which fails once the bar has been collected.
    return " ".join(html.unescape(f"{left.value} {right.value}").split())
