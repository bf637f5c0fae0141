"""An agent's turn among the jobs. Its log is its transcript."""

from truffle_magic.core.events import Notice
from truffle_magic.core.limits import KB, Limits
from truffle_magic.core.text import one_line, tail
from truffle_magic.display.blocks import Size, render
from truffle_magic.display.rendered import joined
from truffle_magic.jobs import Job
from truffle_magic.jobs.registry import next_number, register
from truffle_magic.jupyter.views.cell_run import CellRun
from truffle_magic.process.exit import INTERRUPTED, Exit
from truffle_magic.process.folders import working_folder
from truffle_magic.process.spec import CommandSpec

_SIZE = Size(output_chars=16 * KB, prose_chars=200 * KB)
_LATEST_BLOCKS = 10


class TurnJob(Job):
    def __init__(self, run: CellRun, prompt: str, cell_id: str | None) -> None:
        spec = CommandSpec(script=f"%%agent {prompt}", bg=True, cell_id=cell_id)
        super().__init__(next_number(), spec, run.scope, working_folder())
        self.run = run
        register(self)

    @property
    def state(self) -> str:
        if self.exit:
            return "stopped" if self.exit.stopped else "failed" if self.failed else "done"
        if self.scope.signal.aborted:
            return "stopping"
        return "waiting for your answer" if self.run.question() else "running"

    @property
    def elapsed(self) -> float:
        return self.run.elapsed()

    @property
    def usage(self) -> str:
        return self.run.details()

    @property
    def last_line(self) -> str:
        return one_line(self._text(1).strip().rpartition("\n")[2], 200)

    def tail(self, max_lines: int, max_bytes: int) -> str:
        limits = Limits(max_result_lines=max_lines, max_result_bytes=max_bytes)
        return tail(self._text(_LATEST_BLOCKS), limits)

    def whole_log(self) -> str:
        return self._text(len(self.run.transcript.blocks))

    def finish(self, *, stopped: bool, fault: str) -> None:
        if fault:
            self.run.transcript.apply(Notice(fault, failed=True))
        self.gone.reach()
        self._end(INTERRUPTED if stopped else Exit(1 if fault else 0))

    def _text(self, blocks: int) -> str:
        latest = self.run.transcript.blocks[-blocks:]
        return self.mask(joined(render(block, _SIZE) for block in latest).text)
