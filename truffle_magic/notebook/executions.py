"""What this kernel ran and displayed, noted as each message leaves for the page.

IPython's `history_manager.outputs` would not do: it lacks displays, `clear_output` and whatever
a cell that awaits has printed. Prints come here in batches, off the thread that prints.
Any thread may send, and so may a forked child, so nothing here takes a lock.
"""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Any

from truffle_magic.core.limits import KB, MB
from truffle_magic.core.patching import wrapped
from truffle_magic.core.text import shorten
from truffle_magic.notebook.cells import NO_ID, VS_CODE_CELL, Cell

_MAX_RUNS = 2_000
_MAX_CHARS = 32 * MB
_MAX_RUN_CHARS = 8 * MB
_MAX_STREAM_CHARS = 64 * KB
_MAX_OUTPUTS = 50
_MAX_ERRORS = 50
_KINDS = ("stream", "display_data", "execute_result", "error")


class CellExecution:
    """The latest run of one cell."""

    def __init__(self, cell_id: str | None, source: str, count: int) -> None:
        self.id, self.source, self.count = cell_id or f"in{count}", source, count
        self.has_id = cell_id is not None
        self.after: str | None = None
        """The cell that had run last when this one first ran, which is likely the one above."""
        self.time = self.first_time = time.time()
        self.size = 0
        self.forgotten = False
        """Its outputs made room for later cells'."""
        self._kept: list[dict[str, Any]] = []
        self._clears_next = False

    @property
    def outputs(self) -> list[dict[str, Any]]:
        """As nbformat has them."""
        return [
            each | {"data": {k: _unpacked(v) for k, v in each["data"].items()}}
            if "data" in each
            else each
            for each in self._kept
        ]

    def add(self, kind: str, content: Mapping[str, Any]) -> None:
        kept = [] if self._clears_next else self._kept[:]
        self._clears_next = False
        output: dict[str, Any] = {"output_type": kind}
        if kind == "stream":
            goes_on = kept and kept[-1].get("name") == content["name"]
            text = (kept.pop()["text"] if goes_on else "") + content["text"]
            output |= {"name": content["name"], "text": shorten(text, _MAX_STREAM_CHARS)}
        elif kind == "error":
            output |= {key: str(content[key])[:_MAX_STREAM_CHARS] for key in ("ename", "evalue")}
            output["traceback"] = [shorten("\n".join(content["traceback"]), _MAX_STREAM_CHARS)]
        else:
            output |= {"data": _packed(content["data"]), "display_id": _display_id(content)}
        self._keep([*kept, output])

    def update(self, content: Mapping[str, Any]) -> bool:
        """False if the display is not this cell's."""
        found = [each for each in self._kept if each.get("display_id") == _display_id(content)]
        for each in found:
            each["data"] = _packed(content["data"])
        if found:
            self._keep(self._kept[:])
        return bool(found)

    def clear(self, *, wait: bool = False) -> None:
        self._clears_next = wait
        if not wait:
            self._keep([])

    def _keep(self, outputs: list[dict[str, Any]]) -> None:
        """What has to go, goes from the middle."""
        sizes = [_size(each) for each in outputs]
        while len(outputs) > _MAX_OUTPUTS or (sum(sizes) > _MAX_RUN_CHARS and len(outputs) > 1):
            middle = (len(outputs) - 1) // 2
            del outputs[middle], sizes[middle]
        self._kept, self.size = outputs, sum(sizes)


class ExecutionLog:
    def __init__(self) -> None:
        self._by_request: dict[str, CellExecution] = {}
        self.first_count: int | None = None
        self.deleted: set[str] = set()
        """The cells that the page says it has deleted."""
        self.errors: dict[int, Mapping[str, Any]] = {}
        """The latest, by the number of the cell, for an IPython that keeps none."""

    @property
    def executions(self) -> list[CellExecution]:
        """In the order in which they ran."""
        return list(self._by_request.values())

    def following(self, session: object) -> AbstractContextManager[None]:
        """Not ipykernel's hooks, which are for one thread each, and miss errors."""
        return wrapped(session, "send", self._send)

    def _send(self, send: Callable[..., Any], *args: Any, **options: Any) -> Any:
        message = send(*args, **options)
        with suppress(Exception):  # Whatever a library sends, it must not fail because of us.
            kind, content = message["msg_type"], message["content"]
            if kind == "execute_input":
                self._begin(options.get("parent") or args[3], content)
            elif kind == "update_display_data":
                any(each.update(content) for each in reversed(self.executions))
            elif execution := self._by_request.get(message["parent_header"]["msg_id"]):
                if kind in _KINDS:
                    execution.add(kind, content)
                elif kind == "clear_output":
                    execution.clear(wait=content["wait"])
                elif kind == "execute_reply" and content["status"] == "error":
                    self._note_error(execution.count, content)
        return message

    def _note_error(self, count: int, reply: Mapping[str, Any]) -> None:
        error = {key: reply[key] for key in ("ename", "evalue", "traceback")}
        if reply["ename"] == "UsageError":  # It has no traceback, so that one may be an older one.
            error["traceback"] = []
        self.errors = dict([*self.errors.items(), (count, error)][-_MAX_ERRORS:])

    def _begin(self, request: Mapping[str, Any], content: Mapping[str, Any]) -> None:
        if not request["content"].get("store_history", True):  # A front end's own probe.
            return
        metadata, earlier = request.get("metadata") or {}, self.executions
        cell_id = cell_id_of(request)
        new = CellExecution(cell_id, content["code"], content["execution_count"])
        self.errors.pop(new.count, None)  # The count starts again after a reset.
        self.first_count = min(self.first_count or new.count, new.count)
        if previous := next((each for each in earlier if each.id == cell_id), None):
            new.after, new.first_time = previous.after, previous.first_time
        elif earlier:
            new.after = earlier[-1].id
        self.deleted = {*self.deleted, *(metadata.get("deletedCells") or ())} - {cell_id}
        gone = {cell_id, *self.deleted}
        kept = [item for item in self._by_request.items() if item[1].id not in gone][-_MAX_RUNS:]
        room = _MAX_CHARS
        for _, each in reversed(kept):
            room -= each.size
            if each.size and room < 0:
                each.clear()
                each.forgotten = True
        self._by_request = dict([*kept, (request["header"]["msg_id"], new)])


def merged(
    saved: Sequence[Cell], saved_at: float, executions: Sequence[CellExecution], here: str | None
) -> tuple[list[Cell], str | None]:
    """The saved cells with their latest runs, then the unsaved. Also, which one is running."""
    cells = {cell.id: cell for cell in saved}
    by_source = {cell.source: cell for cell in saved if cell.kind == "code"}
    has_ids = bool(saved) and not saved[0].id.startswith(NO_ID)
    is_ours = has_ids and any(each.id in cells for each in executions)
    order = list(cells)
    unsaved: dict[str, CellExecution] = {}
    for each in executions:
        runs_now = each is executions[-1] and here in (None, each.id)
        twin = cells.get(each.id) if has_ids and each.has_id else by_source.get(each.source)
        is_newer = runs_now or each.time >= saved_at
        if twin:
            source = each.source if is_newer else twin.source
            kind = "code" if is_newer else twin.kind
            cells[twin.id] = _with_run(replace(twin, source=source, kind=kind), each)
        elif is_newer or not (is_ours and each.has_id):  # Otherwise it has been deleted.
            cells[each.id] = _with_run(Cell(each.id, "code", each.source, None), each)
            unsaved[each.id] = each
        if runs_now:
            here = twin.id if twin else each.id
    for each in sorted(unsaved.values(), key=lambda each: each.first_time):
        order.insert(order.index(each.after) + 1 if each.after in order else len(order), each.id)
    return [cells[cell_id] for cell_id in order], here


def _with_run(cell: Cell, execution: CellExecution) -> Cell:
    if cell.kind != "code":
        return cell
    if execution.forgotten and cell.count == execution.count:
        return cell
    has_outputs, count = bool(execution.size), execution.count
    return replace(cell, count=count, has_outputs=has_outputs, outputs=lambda: execution.outputs)


def cell_id_of(request: Mapping[str, Any]) -> str | None:
    metadata = request.get("metadata") or {}
    colab = metadata.get("colab")
    cell_id = metadata.get("cellId") or (isinstance(colab, dict) and colab.get("cell_id"))
    if not (isinstance(cell_id, str) and cell_id):
        return None
    if cell_id.startswith(VS_CODE_CELL):
        from truffle_magic.notebook import vs_code  # Too slow for loading.

        return vs_code.id_of(cell_id, request["content"].get("code", ""))
    return cell_id


def _display_id(content: Mapping[str, Any]) -> object:
    return (content.get("transient") or {}).get("display_id")


def _packed(data: Mapping[str, Any]) -> dict[str, str | bytes]:
    """JSON as bytes, so that its size is known and none of the user's objects is held."""
    packed: dict[str, str | bytes] = {}
    for kind, value in data.items():
        flat = value if isinstance(value, str) else json.dumps(value, default=str).encode()
        if len(flat) <= _MAX_RUN_CHARS // 2:
            packed[kind] = flat
        elif kind == "text/plain":
            packed[kind] = shorten(str(value), _MAX_STREAM_CHARS)
    return packed


def _unpacked(value: str | bytes) -> Any:
    return value if isinstance(value, str) else json.loads(value)


def _size(output: Mapping[str, Any]) -> int:
    parts = *output.get("data", {}).values(), *output.get("traceback", ()), output.get("text", "")
    return sum(map(len, parts))
