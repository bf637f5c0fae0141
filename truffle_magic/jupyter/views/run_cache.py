"""What each run's cell should show, for the pages that have missed the messages which said so.

A live run outlasts the extension, as jobs do. The control thread reads while other threads write.
"""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from truffle_magic.core.limits import MB
from truffle_magic.notebook.executions import cell_id_of

if TYPE_CHECKING:  # Every cell looks here, and most need none of these.
    from truffle_magic.core.result import MimeBundle
    from truffle_magic.jupyter.views.cell_run import CellRun

PROTOCOL = 2
TAG = "truffle_link"
CONTROLS = f"application/vnd.truffle.controls.v{PROTOCOL}+json"
Role = Literal["controls", "status", "body", "final"]

_MAX_ENDED = 200
_MAX_ENDED_CHARS = 64 * MB
_SECONDS_WORTH_A_NOTICE = 60

runs: dict[str, CachedRun] = {}
notebooks: dict[str, str] = {}
"""By the session of each page that has the companion, the notebook that it shows."""
repeats: set[str] = set()
"""The requests that came for a cell while it was running."""


class CachedRun:
    """One run in one cell. It stays until a page has saved its end, or the cell is run again."""

    def __init__(self, request: Mapping[str, Any], count: int, run: CellRun, *, busy: bool) -> None:
        from truffle_magic.core.milestone import Milestone

        self.id = uuid.uuid4().hex
        self.run: CellRun | None = run
        """None once it has ended."""
        self.cell_id = cell_id_of(request)
        self.request_id: str = request["header"]["msg_id"]
        self.repeat: dict[str, Any] | None = None
        """The latest request for its cell that waits behind it."""
        self.holds_kernel = busy
        """Its cell runs for as long as it does."""
        self.seen = Milestone()
        """A page has been told of its end."""
        self.answered: int | None = None
        """The last question that was answered in the companion's box."""
        self.restorable = True
        """Whether a page that lacks its cell should add it: not once the notebook is saved."""
        self._session, self._source = request["header"]["session"], request["content"]["code"]
        self._count, self._notice, self._size = count, "", 0
        self._outputs: dict[str, dict[str, Any]] = {}
        self._versions = itertools.count(1)
        runs[self.id] = self

    def keep(self, slot: str, role: Role, data: MimeBundle, metadata: MimeBundle) -> MimeBundle:
        """Returns the metadata to send, by which a page knows the output."""
        tag = {"protocol": PROTOCOL, "run": self.id, "request": self.request_id, "role": role}
        tag |= {"slot": slot, "version": next(self._versions)}
        run = self.run
        if run and role == "status":
            tag["epitaph"] = run.epitaph()
        metadata = {**metadata, TAG: tag}
        self._outputs[slot] = {"output_type": "display_data", "data": data, "metadata": metadata}
        return metadata

    @property
    def outputs(self) -> list[dict[str, Any]]:
        return list(self._outputs.values())

    def clear(self) -> None:
        self._outputs = {}

    def end(self, *last_outputs: dict[str, Any]) -> None:
        run = self.run
        if run and run.elapsed() >= _SECONDS_WORTH_A_NOTICE:
            self._notice = run.summary()
        outputs = [*filter(_shows_something, self._outputs.values()), *last_outputs]
        self._outputs = {str(n): output for n, output in enumerate(outputs)}
        self._size = sum(len(str(v)) for output in outputs for v in output.get("data", {}).values())
        self.run = None
        ended = [each for each in list(runs.values()) if each.run is None]
        while len(ended) > _MAX_ENDED or sum(each._size for each in ended[:-1]) > _MAX_ENDED_CHARS:
            runs.pop(ended.pop(0).id, None)

    def belongs_in(self, notebook: str) -> bool:
        return notebooks.get(self._session, notebook) == notebook

    def describe(self, *, whole: bool) -> dict[str, Any]:
        run = self.run
        facts = {
            "id": self.id,
            "cell": self.cell_id,
            "request": self.request_id,
            "count": self._count,
            "holdsKernel": self.holds_kernel,
            "blocksCell": self.holds_kernel or bool(run and run.blocks_its_cell),
            "ended": run is None,
            "restorable": self.restorable and self._session in notebooks,
            "notice": self._notice,
        }
        more = {"source": self._source, "outputs": self.outputs} if whole else {}
        return facts | more


def note_arrival(request: dict[str, Any]) -> None:
    for each in list(runs.values()):
        if each.run and each.holds_kernel and each.cell_id == cell_id_of(request):
            repeats.add(request["header"]["msg_id"])
            each.repeat = request


def drop_ended() -> None:
    for each in list(runs.values()):
        if each.run is None:
            runs.pop(each.id, None)


def _shows_something(output: Mapping[str, Any]) -> bool:
    return any(output["data"].values())
