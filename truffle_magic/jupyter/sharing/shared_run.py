"""What the cell that shared the kernel shows: the latest calls, and Stop while one is under way."""

import threading
from dataclasses import dataclass

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.bridge.gate import GateCall
from truffle_magic.core.work import Waiting
from truffle_magic.display.transcript import CallBlock, Note, Transcript
from truffle_magic.jupyter.views.cell_run import CellRun, Question
from truffle_magic.stop.scope import Scope

_MOST_CALLS, _CALLS_KEPT = 16, 8
_LEFT_OUT = Note("Earlier calls are left out. %truffle export has their Python.")


@dataclass(eq=False)
class Visit:
    """A call, from its arrival to its answer. As `Work`, it passes a stop on to its own scope."""

    call: GateCall
    scope: Scope
    run: CellRun | None = None
    """Once it has begun."""

    @property
    def waiting(self) -> Waiting | None:
        return next(iter(self.scope.waiting), None)

    def end(self, grace: float) -> None:
        self.scope.signal.abort()
        if not grace:
            self.scope.kill()

    async def settle(self) -> None:
        await self.call.answered.wait()


class SharedRun(CellRun):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell, Scope())
        self._visits: tuple[Visit, ...] = ()
        self._lock = threading.Lock()

    @property
    def visits(self) -> tuple[Visit, ...]:
        return self._visits

    def begin(self, visit: Visit) -> None:
        """One press stops all the calls that have come by then."""
        with self._lock:
            if not self._visits:
                self.restart()
                self._keep_the_latest()
            self._visits += (visit,)
            shared = self.scope
        shared.add(visit)
        visit.scope.signal.on_abort(lambda: shared.signal.abort() if visit.scope.pressed else None)

    def end(self, visit: Visit) -> None:
        with self._lock:
            self._visits = tuple(each for each in self._visits if each is not visit)
            if not self._visits:
                self.scope = Scope()

    def _keep_the_latest(self) -> None:
        blocks = self.transcript.blocks
        starts = [n for n, block in enumerate(blocks) if isinstance(block, CallBlock)]
        if len(starts) >= _MOST_CALLS:
            transcript = Transcript()
            transcript.blocks = [_LEFT_OUT, *blocks[starts[-_CALLS_KEPT] :]]
            self.transcript = transcript

    def resting(self) -> str:
        return "" if self._visits else "This kernel is shared. To end that, run %truffle share off"

    def holds_main_thread(self) -> bool:
        return any(visit.run and visit.run.holds_main_thread() for visit in self._visits)

    def question(self) -> Question | None:
        asking = (visit.run.question() for visit in self._visits if visit.run)
        return next(filter(None, asking), None)

    def answer(self, text: str) -> None:
        for visit in self._visits:
            if visit.run and visit.run.question():
                visit.run.answer(text)

    def details(self) -> str:
        visits = self._visits
        clients = ", ".join(dict.fromkeys(visit.call.client for visit in visits))
        return f"{clients} ({len(visits)} calls)" if len(visits) > 1 else clients

    def refresh(self) -> None:
        for visit in self._visits:
            if visit.run:
                visit.run.refresh()

    def summary(self) -> str:
        return "The kernel is no longer shared."

    def epitaph(self) -> str:
        return "Sharing ended with the kernel."
