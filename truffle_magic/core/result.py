"""What a call produces."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from truffle_magic.core.text import clean, map_strings
from truffle_magic.secrets.masking import Secrets

MimeBundle = Mapping[str, Any]


class Display(dict[str, Any]):
    """A MIME bundle, with what else a notebook keeps of it."""

    def __init__(
        self,
        data: MimeBundle,
        metadata: Mapping[str, Any] | None = None,
        kind: Literal["display", "value", "error"] = "display",
    ) -> None:
        super().__init__(data)
        self.metadata = dict(metadata or {})
        """Such as the size at which to show an image."""
        self.kind = kind
        """Whether code displayed it, ended with it as its value, or failed with it."""


def metadata_of(bundle: MimeBundle) -> dict[str, Any]:
    return bundle.metadata if isinstance(bundle, Display) else {}


@dataclass(frozen=True)
class Image:
    data: bytes
    media_type: str


@dataclass(frozen=True)
class Result:
    """What a call has produced: at its end, or so far."""

    text: str = ""
    """What the model is sent."""
    plain: str = ""
    """What `text` was before it was reshaped for the model. Older recordings have hashed this."""
    images: tuple[Image, ...] = ()
    shown: tuple[str | MimeBundle, ...] | None = None
    """What the cell shows in place of `text`. Its strings may hold colour codes."""
    diff: str = ""
    """A unified diff, which the cell shows in place of `text`."""
    failed: bool = False
    status: str = ""
    """Shown only while the call runs, such as what a stop is waiting for."""
    asking: bool = False
    """The call is waiting for the user's yes, so the cell shows all of it."""
    refused: bool = False
    """The user said no. That is their choice, and no failure."""
    skipped: bool = False
    """A replay left the call out, so there is nothing to compare with the recording."""
    notes: tuple[str, ...] = ()
    """Side effects, sent to the model after `text`. A recording does not hash them."""

    def made_safe(self, secrets: Secrets, *, unfinished: bool = False) -> Self:
        """Without secrets, and without characters that would spoil a request or a notebook."""
        secrets.expect_changes()

        def safe(value: object) -> Any:
            return value and secrets.mask_json(map_strings(clean, value), unfinished=unfinished)

        def safe_item(item: str | MimeBundle) -> Any:
            if isinstance(item, Display):
                return Display(safe(item), safe(item.metadata), item.kind)
            return safe(item)

        shown = self.shown and tuple(map(safe_item, self.shown))
        text, notes = safe(self.text), tuple(map(safe, self.notes))
        plain, diff = safe(self.plain), safe(self.diff)
        return replace(self, text=text, plain=plain, notes=notes, diff=diff, shown=shown)
