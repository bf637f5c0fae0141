"""A notebook's file, changed by cell and written back in the style that it had."""

import json
import re
from typing import Any

from truffle_magic.core.errors import TruffleError
from truffle_magic.files.paths import quoted

_INDENT = re.compile(r'\s*\{\r?\n([ \t]*)"')
_BOM = "\ufeff"


def new_cell(kind: str, source: str) -> dict[str, Any]:
    cell = {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
    return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})


class NotebookFile:
    def __init__(self, data: bytes, path: str) -> None:
        try:
            self._text = data.decode()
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
        return "".join(self.cells[index].get("source") or "")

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
        indent = found[1] if (found := _INDENT.match(before)) else None
        colon = ": " if '"cells": ' in before else ":"
        comma = "," if indent is not None or colon == ":" else ", "
        escapes = before.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[01])", before))
        text = json.dumps(
            self._json, indent=indent, separators=(comma, colon), ensure_ascii=escapes
        )
        if "\r\n" in before:
            text = text.replace("\n", "\r\n")
        text = _BOM * self._text.startswith(_BOM) + text + before[len(before.rstrip()) :]
        return text.encode(errors="backslashreplace")  # Which is JSON for half of a character.
