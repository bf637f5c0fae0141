"""A notebook's file: its cells, their text for `read`, and changes that keep the file's style.

Not through nbformat, which rewrites a whole file in its own style, makes up ids for old cells, and
parses every output. Outputs are most of a file, so here they are parsed only on demand.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB, Limits
from truffle_magic.core.nesting import load_json
from truffle_magic.core.text import cut_note, head
from truffle_magic.files.paths import quoted
from truffle_magic.notebook.cells import NO_ID, Cell, Outputs

# Parsing takes a few times this much memory, and no stop gets in until it ends.
MAX_BYTES = 100 * MB

_INDENT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\r?\n([ \t]*)"')
_BOM = "\ufeff"
_MAX_SEARCHED = 20
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_OUTPUT_LIMITS = Limits(max_result_lines=12, max_result_bytes=600)
_INLINE_IMAGE = re.compile(r"data:(image/[\w.+-]+);base64,[\w+/=]+")
_IMAGES_IN_FORMAT_3 = {"png": "image/png", "jpeg": "image/jpeg", "svg": "image/svg+xml"}

_Stamp = tuple[int, int]


def saved_cells(path: str) -> tuple[Cell, ...] | None:
    """None if the file is missing, too large, or no notebook."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and (stamp := _stamp(path))[1] <= MAX_BYTES:
            return _read(path, stamp)
    return None


def file_with(ids: Collection[str], folder: str) -> str | None:
    """The one notebook that has any of these cells, among those last saved in `folder`."""
    found, room = [], MAX_BYTES
    with suppress(OSError), os.scandir(folder) as entries:
        files = [
            (_stamp(e.path), e.path) for e in entries if e.name.endswith(".ipynb") and e.is_file()
        ]
        for (_, size), path in sorted(files, reverse=True)[:_MAX_SEARCHED]:
            if size <= room:
                room -= size
                if any(cell.id in ids for cell in saved_cells(path) or ()):
                    found.append(path)
    return found[0] if len(found) == 1 else None


def _stamp(path: str) -> _Stamp:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


@lru_cache(_MAX_SEARCHED + 1)
def _read(path: str, stamp: _Stamp) -> tuple[Cell, ...] | None:
    with suppress(*_DAMAGE), open(path, "rb") as file:
        return _parse(_without_outputs(file.read()), partial(_outputs_in, path, stamp))
    return None


def _without_outputs(data: bytes) -> bytes:
    """With each list of outputs replaced by its place in the file, where indentation shows that.

    A JSON string holds no line break, so no text in a cell can look like these marks.
    """
    indent = _INDENT.match(data)
    if not indent or not indent[1]:
        return data
    line = b"\n" + indent[1] * 3
    opening, pieces, done = re.compile(line + rb'"outputs": (?=\[\r?\n)'), [], 0
    while found := opening.search(data, done):
        end = data.index(line + b"]", found.end()) + len(line) + 1
        pieces += [data[done : found.end()], b'{"span": [%d, %d]}' % (found.end(), end)]
        done = end
    return b"".join([*pieces, data[done:]])


def _outputs_in(path: str, stamp: _Stamp, outputs: Any) -> Outputs:
    with suppress(*_DAMAGE):
        if isinstance(outputs, dict):
            start, end = outputs["span"]
            with open(path, "rb") as file:
                file.seek(start)
                data = file.read(end - start)
            outputs = load_json(data.decode()) if _stamp(path) == stamp else ()
        return [output for output in outputs if isinstance(output, dict)]
    return ()


def _parse(text: str | bytes, load_outputs: Callable[[Any], Outputs] = list) -> tuple[Cell, ...]:
    """From nbformat 4 or 3."""
    notebook = json.loads(text)
    cells = (cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"])
    return tuple(_cell(cell, n, load_outputs) for n, cell in enumerate(cells, 1))


def _cell(cell: dict[str, Any], position: int, load_outputs: Callable[[Any], Outputs]) -> Cell:
    kind, source = str(cell.get("cell_type", "")), _source(cell)
    if kind == "heading":
        kind, source = "markdown", f"{'#' * min(cell.get('level', 1), 6)} {source}"
    outputs, count = cell.get("outputs"), cell.get("execution_count")
    attachments = list((cell.get("attachments") or {}).values())
    return Cell(
        id=str(cell.get("id") or f"{NO_ID}{position}"),
        kind=kind,
        source=source,
        position=position,
        count=count if type(count) is int else None,
        has_outputs=bool(outputs),
        outputs=partial(load_outputs, outputs or attachments),
    )


def _source(cell: dict[str, Any]) -> str:
    return "".join(cell.get("source") or cell.get("input") or "")


def cells_as_text(text: str) -> list[str] | None:
    """Each cell, with a short form of its output. None if this is no notebook."""
    with suppress(*_DAMAGE):
        return [_as_text(cell) for cell in _parse(text)]
    return None


def _as_text(cell: Cell) -> str:
    source = _INLINE_IMAGE.sub(r"[\1]", cell.source)
    text = f"# %% cell {cell.position} [{cell.kind}]\n{_ended(source)}"
    parts = [part for bundle in cell.outputs() for part in _parts(bundle) if part]
    if output := "".join([*map(_ended, parts[:-1]), *parts[-1:]]):
        start = head(output, _OUTPUT_LIMITS)
        text += f"# output:\n{_ended(start)}"
        if len(start) < len(output):
            text += cut_note("Use python for the rest.\n")
    return text


def _parts(bundle: Mapping[str, Any]) -> Iterator[str]:
    for key, value in bundle.get("data", bundle).items():
        if key in ("text", "text/plain", "ename", "evalue"):
            yield "".join(value or "")
        elif (media := _IMAGES_IN_FORMAT_3.get(key, key)).startswith("image/"):
            yield f"[{media}]"


def _ended(text: str) -> str:
    return text.removesuffix("\n") + "\n"


def new_cell(kind: str, source: str) -> dict[str, Any]:
    cell = {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
    return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})


class NotebookFile:
    """For a change by cell, after which all other bytes are as they were."""

    def __init__(self, data: bytes, path: str) -> None:
        try:
            self._text, self._indent = data.decode(), _INDENT.match(data)
            self._json = json.loads(self._text.removeprefix(_BOM))
            self.cells: list[dict[str, Any]] = self._json["cells"]
            self.metadata: dict[str, Any] = self._json["metadata"]
            self.has_ids: bool = self._json["nbformat_minor"] >= 5
            parts = self.metadata, *self.cells
            is_sound = self._json["nbformat"] == 4 and all(type(each) is dict for each in parts)
        except (ValueError, LookupError, TypeError, RecursionError):
            is_sound = False
        if not is_sound:
            raise TruffleError(
                f"{quoted(path)} is not a notebook in nbformat 4, so nothing changed. "
                "Ask the user to open and save it in Jupyter."
            )

    def source(self, index: int) -> str:
        return _source(self.cells[index])

    def replace(self, index: int, source: str) -> None:
        is_split = not isinstance(self.cells[index].get("source"), str)
        self.cells[index]["source"] = source.splitlines(keepends=True) if is_split else source

    def change_kind(self, index: int, kind: str) -> None:
        """Its outputs or attachments go, since nbformat allows them in one type alone."""
        cell = self.cells[index]
        kept = {key: cell[key] for key in ("id", "metadata", "source") if key in cell}
        self.cells[index] = dict(sorted((new_cell(kind, "") | kept).items()))

    def insert(self, index: int, kind: str, source: str, cell_id: str) -> None:
        cell = new_cell(kind, source) | ({"id": cell_id} if self.has_ids else {})
        self.cells.insert(index, dict(sorted(cell.items())))  # As Jupyter orders them.

    def to_bytes(self) -> bytes:
        before = self._text.removeprefix(_BOM)
        indent = self._indent[1].decode() if self._indent else None
        colon = ": " if '"cells": ' in before else ":"
        comma = "," if indent is not None or colon == ":" else ", "
        escapes = before.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[01])", before))
        text = json.dumps(
            self._json, indent=indent, separators=(comma, colon), ensure_ascii=escapes
        )
        if "\r\n" in before:
            text = text.replace("\n", "\r\n")
        if self._text.startswith(_BOM):
            text = _BOM + text
        text += before[len(before.rstrip()) :]
        return text.encode(errors="backslashreplace")  # Which is JSON for half of a character.
