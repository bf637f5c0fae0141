"""The cells of a saved notebook. Its outputs, which are most of it, are parsed only on demand."""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from truffle_magic.core.nesting import load_json
from truffle_magic.files.notebook import MAX_BYTES
from truffle_magic.jupyter.notebook.picture.cells import Cell, Outputs

NO_ID = "pos"
"""With its position, this stands for the id of a cell from before nbformat 4.5."""

_INDENT = re.compile(rb'\s*\{\r?\n( +)"')
_MAX_SEARCHED = 20
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)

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
                found += [path] * any(cell.id in ids for cell in saved_cells(path) or ())
    return found[0] if len(found) == 1 else None


def _stamp(path: str) -> _Stamp:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


@lru_cache(_MAX_SEARCHED + 1)
def _read(path: str, stamp: _Stamp) -> tuple[Cell, ...] | None:
    with suppress(*_DAMAGE), open(path, "rb") as file:
        cells = json.loads(_without_outputs(file.read()))["cells"]
        return tuple(_cell(cell, n, path, stamp) for n, cell in enumerate(cells, 1))
    return None


def _without_outputs(data: bytes) -> bytes:
    """With each list of outputs replaced by its place in the file, where indentation shows that.

    A JSON string holds no line break, so no text in a cell can look like these marks.
    """
    if not (indent := _INDENT.match(data)):
        return data
    line = b"\n" + indent[1] * 3
    opening, pieces, done = re.compile(line + rb'"outputs": (?=\[\r?\n)'), [], 0
    while found := opening.search(data, done):
        end = data.index(line + b"]", found.end()) + len(line) + 1
        pieces += [data[done : found.end()], b'{"span": [%d, %d]}' % (found.end(), end)]
        done = end
    return b"".join([*pieces, data[done:]])


def _cell(cell: dict[str, Any], position: int, path: str, stamp: _Stamp) -> Cell:
    outputs, count = cell.get("outputs") or [], cell.get("execution_count")
    return Cell(
        str(cell.get("id") or f"{NO_ID}{position}"),
        str(cell["cell_type"]),
        "".join(cell.get("source") or ""),
        position,
        count if type(count) is int else None,
        bool(outputs),
        partial(_outputs, outputs, path, stamp),
    )


def _outputs(outputs: Any, path: str, stamp: _Stamp) -> Outputs:
    with suppress(*_DAMAGE):
        if isinstance(outputs, dict):
            start, end = outputs["span"]
            with open(path, "rb") as file:
                file.seek(start)
                outputs = (
                    load_json(file.read(end - start).decode()) if _stamp(path) == stamp else ()
                )
        return [output for output in outputs if isinstance(output, dict)]
    return ()
