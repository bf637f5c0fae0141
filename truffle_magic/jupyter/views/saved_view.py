"""A job's one output under a runner. Whenever the notebook is saved, what it says stays true."""

from typing import Any

from truffle_magic.core.milestone import Milestone
from truffle_magic.core.result import MimeBundle
from truffle_magic.display.final import final_output
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.jupyter.views.cell_view import run_metadata
from truffle_magic.jupyter.views.publisher import Publisher


class SavedView:
    def __init__(self, publisher: Publisher, run: CellRun, ended: Milestone) -> None:
        self.ended = ended
        self._publisher, self._run = publisher, run
        self._slot = publisher.open_slot("body")
        self._sent: MimeBundle | None = None

    def send(self, request: dict[str, Any]) -> bool:
        """In answer to `request`, which the runner waits for. True once the output is final."""
        run, is_final = self._run, self.ended.reached
        if is_final:
            run.conclude()
            run.note_seen()
            outputs = run.final_outputs(most=1)
        else:
            run.refresh()
            outputs = final_output(run.unfinished(), run.output_chars, most=1)
        output = outputs[0] if outputs else {"text/plain": ""}
        if is_final or output != self._sent:
            self._sent, self._publisher.request = output, request
            self._publisher.update(self._slot, output, run_metadata(run))
        return is_final
