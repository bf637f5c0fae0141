"""Colour codes as the classes that JupyterLab's themes style."""

import functools
import re
from dataclasses import dataclass, replace

from truffle_magic.display.markup import escape

_CODE = re.compile(r"\x1b\[([0-9;:]*)m")
_NAMES = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"]
_NAMES += [f"{name}-intense" for name in _NAMES]
_Colour = int | tuple[int, ...] | None


@dataclass(frozen=True)
class _Style:
    fg: _Colour = None
    bg: _Colour = None
    bold: bool = False
    underline: bool = False


def coloured(text: str) -> str:
    first, *rest = _CODE.split(text)
    pieces, style = [escape(first)], _Style()
    for codes, piece in zip(rest[::2], rest[1::2], strict=True):
        style = _restyled(style, codes)
        if piece:
            attributes, html = _attributes(style), escape(piece)
            pieces.append(f"<span{attributes}>{html}</span>" if attributes else html)
    return "".join(pieces)


@functools.lru_cache(maxsize=256)
def _restyled(style: _Style, parameters: str) -> _Style:
    codes = [int(n[:4] or 0) for n in re.split("[;:]+", parameters)]
    while codes:
        code = codes.pop(0)
        if code == 0:
            style = _Style()
        elif code in (1, 22):
            style = replace(style, bold=code == 1)
        elif code in (4, 24):
            style = replace(style, underline=code == 4)
        elif 30 <= code <= 39 or 90 <= code <= 97:
            style = replace(style, fg=_colour(code, codes))
        elif 40 <= code <= 49 or 100 <= code <= 107:
            style = replace(style, bg=_colour(code, codes))
    return style


def _colour(code: int, following: list[int]) -> _Colour:
    """An index into the theme's 16 colours, or red, green and blue. Consumes its arguments."""
    if code % 10 < 8:
        return code % 10 + (8 if code >= 90 else 0)
    if code % 10 == 9 or len(following) < 2:
        return None
    if following.pop(0) == 2:
        return tuple(following.pop(0) if following else 0 for _ in range(3))
    index = following.pop(0) % 256
    if index < 16:
        return index
    if index >= 232:
        return (8 + 10 * (index - 232),) * 3
    return tuple(55 + 40 * n if n else 0 for n in ((index - 16) // 6**p % 6 for p in (2, 1, 0)))


@functools.lru_cache(maxsize=256)
def _attributes(style: _Style) -> str:
    classes, rules = [], []
    if style.bold:
        classes.append("ansi-bold")
    if style.underline:
        classes.append("ansi-underline")
    for colour, side, rule in ((style.fg, "fg", "color"), (style.bg, "bg", "background-color")):
        if isinstance(colour, int):
            classes.append(f"ansi-{_NAMES[colour]}-{side}")
        elif colour:
            rules.append(f"{rule}:rgb{colour}")
    attributes = f' class="{" ".join(classes)}"' if classes else ""
    return attributes + (f' style="{";".join(rules)}"' if rules else "")
