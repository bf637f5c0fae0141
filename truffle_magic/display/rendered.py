"""HTML and its plain text, with the displays that interrupt it because they need an output."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from truffle_magic.core.result import MimeBundle


@dataclass(frozen=True)
class Rendered:
    html: str = ""
    text: str = ""
    after: tuple[MimeBundle | Rendered, ...] = ()
    """What follows it, in order, each as an output of its own. None of these has an `after`."""

    @property
    def parts(self) -> list[MimeBundle | Rendered]:
        first = [Rendered(self.html, self.text)] if self.html else []
        return [*first, *self.after]


def joined(pieces: Iterable[Rendered]) -> Rendered:
    parts: list[MimeBundle | Rendered] = []
    each_part = (part for piece in pieces for part in piece.parts)
    for is_ours, neighbours in groupby(each_part, lambda part: isinstance(part, Rendered)):
        group = list(neighbours)
        ours = [part for part in group if isinstance(part, Rendered)]
        html, text = "".join(p.html for p in ours), "\n".join(p.text for p in ours if p.text)
        parts += [Rendered(html, text)] if is_ours else group
    if parts and isinstance(first := parts[0], Rendered):
        return replace(first, after=tuple(parts[1:]))
    return Rendered(after=tuple(parts))


def enclosed(
    body: Rendered, first: Callable[[Rendered], Rendered], later: Callable[[Rendered], Rendered]
) -> Rendered:
    """An element cannot span outputs, so each stretch between two displays is wrapped apart."""
    after = tuple(later(part) if isinstance(part, Rendered) else part for part in body.after)
    return replace(first(body), after=after)
