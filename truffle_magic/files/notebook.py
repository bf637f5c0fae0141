"""A notebook's cells as text. The JSON is scanned as a stream, since plots make notebooks huge."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truffle_magic.core.limits import KB, MB, Limits
from truffle_magic.core.text import TRUNCATED, head

_MAX_STRING_CHARS = 256 * KB
_MAX_SOURCE_CHARS = 1 * MB
_OUTPUT_LIMITS = Limits(max_result_lines=12, max_result_bytes=600)
_MAX_DEPTH = 200

_ITEM = "[]"
_CELL = ("cells", _ITEM)
# Numbers, true, false and null are passed over. Any other character is a token, or an error.
_IN_ARRAY = re.compile(r"[^\s\w.+\-,]")
_IN_OBJECT = re.compile(r"[^\s\w.+\-:]")
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+')
_INLINE_IMAGE = re.compile(r"data:(image/[\w.+-]+);base64,[\w+/=]+")

Keys = tuple[str | None, ...]


class BadNotebook(Exception):
    pass


@dataclass
class _Cell:
    kind: str = ""
    source: str = ""
    output: str = ""
    last_keys: Keys = ()

    def take(self, keys: Keys, value: str) -> None:
        match keys:
            case ("cell_type",):
                self.kind = value
            case ("source", *_) if len(self.source) <= _MAX_SOURCE_CHARS:
                self.source += _INLINE_IMAGE.sub(r"[\1]", value)
            case ("outputs", _, "text", *_) | ("outputs", _, "data", "text/plain", *_):
                self.add_output(value, continues=keys == self.last_keys)
            case ("outputs", _, "ename" | "evalue"):
                self.add_output(value)
            case ("outputs", _, "data", str(media), *_) | ("attachments", _, str(media), *_):
                if media.startswith("image/") and keys != self.last_keys:
                    self.add_output(f"[{media}]")
        self.last_keys = keys

    def add_output(self, text: str, *, continues: bool = False) -> None:
        if len(self.output) <= _OUTPUT_LIMITS.max_result_bytes:
            on_new_line = not continues and self.output[-1:] not in ("", "\n")
            self.output += "\n" * on_new_line + text

    def render(self, number: int) -> str:
        source = _marked(self.source[:_MAX_SOURCE_CHARS], self.source)
        text = f"# %% cell {number} [{self.kind}]\n{source}"
        if self.output:
            text += "# output:\n" + _marked(head(self.output, _OUTPUT_LIMITS), self.output)
        return text


def _marked(start: str, whole: str) -> str:
    rest = f"{TRUNCATED} Use python for the rest.\n" if len(start) < len(whole) else ""
    return start.removesuffix("\n") + "\n" + rest


def cells(chunks: Iterable[str]) -> Iterator[str]:
    """The text of each cell, with a short form of its output."""
    cell, number, has_cells = _Cell(), 0, False
    for keys, value in _scan(iter(chunks)):
        if keys == _CELL and value is None:
            number += 1
            yield cell.render(number)
            cell = _Cell()
        elif keys[:2] == _CELL and value is not None:
            cell.take(keys[2:], value)
        has_cells = has_cells or keys == ("cells",)
    if not has_cells:
        raise BadNotebook


def _scan(chunks: Iterator[str]) -> Iterator[tuple[Keys, str | None]]:
    """Each string value with the keys that lead to it, and None where a container ends."""
    keys: list[str | None] = []
    text, position = "", 0
    while True:
        token = (_IN_ARRAY if keys[-1:] == [_ITEM] else _IN_OBJECT).search(text, position)
        if token is None:
            if (following := next(chunks, None)) is None:
                break
            text, position = following, 0
            continue
        position = token.end()
        match token[0]:
            case "{" | "[" if len(keys) < _MAX_DEPTH:
                keys.append(None if token[0] == "{" else _ITEM)
            case "}" | "]" if keys:
                keys.pop()
                yield tuple(keys), None
            case "," if keys:
                keys[-1] = None
            case '"' if keys:
                value, text, position = _string(text, position, chunks)
                if keys[-1] is None:
                    keys[-1] = value
                else:
                    yield tuple(keys), value
            case _:
                raise BadNotebook
    if keys:
        raise BadNotebook


def _string(text: str, position: int, chunks: Iterator[str]) -> tuple[str, str, int]:
    """The start of the string that opens at `position`, and the chunk and index after its end."""
    kept, is_cut = "", False
    while body := _STRING_BODY.match(text, position):
        if not is_cut and len(kept) > _MAX_STRING_CHARS:
            # What follows an image in a Markdown cell is worth more than its data.
            kept = _INLINE_IMAGE.sub(r"data:\1;base64,=", kept)
            is_cut = len(kept) > _MAX_STRING_CHARS // 2
        if not is_cut:
            kept += body[0]
        position = body.end()
        if text.startswith('"', position):
            try:
                return json.loads(f'"{kept}"') + "…" * is_cut, text, position + 1
            except ValueError:
                break
        # All that may be left over is an escape that the chunk's end has split.
        if len(text) - position > len(r"\u000") or (following := next(chunks, None)) is None:
            break
        text, position = text[position:] + following, 0
    raise BadNotebook
