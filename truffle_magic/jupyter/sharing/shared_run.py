"""What the cell that shared the kernel shows: the latest calls, and Stop while one is under way."""

import threading
from dataclasses import dataclass

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.bridge.tool_server import RemoteCall
from truffle_magic.core.work import Waiting
from truffle_magic.display.transcript import CallBlock, Note, Transcript
from truffle_magic.jupyter.views.cell_run import CellRun, Question
from truffle_magic.stop.scope import Scope

_MOST_CALLS, _CALLS_KEPT = 16, 8
_LEFT_OUT = Note("Earlier calls are left out. %truffle export has their Python.")


@dataclass(eq=False)
class PendingCall:
    """A call, from its arrival to its answer. As `Work`, it passes a stop on to its own scope."""

    call: RemoteCall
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
        self._calls: tuple[PendingCall, ...] = ()
        self._lock = threading.Lock()

    @property
    def calls(self) -> tuple[PendingCall, ...]:
        return self._calls

    def begin(self, pending: PendingCall) -> None:
        """One press stops all the calls that have come by then."""
        with self._lock:
            if not self._calls:
                self.restart()
                self._keep_the_latest()
            self._calls += (pending,)
            shared = self.scope
        shared.add(pending)
        pending.scope.signal.on_abort(
            lambda: shared.signal.abort() if pending.scope.pressed else None
        )

    def end(self, pending: PendingCall) -> None:
        with self._lock:
            self._calls = tuple(each for each in self._calls if each is not pending)
            if not self._calls:
                self.scope = Scope()

    def _keep_the_latest(self) -> None:
        blocks = self.transcript.blocks
        starts = [n for n, block in enumerate(blocks) if isinstance(block, CallBlock)]
        if len(starts) >= _MOST_CALLS:
            transcript = Transcript()
            transcript.blocks = [_LEFT_OUT, *blocks[starts[-_CALLS_KEPT] :]]
            self.transcript = transcript

    def resting(self) -> str:
        return "" if self._calls else "This kernel is shared. To end that, run %truffle share off"

    def holds_main_thread(self) -> bool:
        return any(pending.run and pending.run.holds_main_thread() for pending in self._calls)

    def question(self) -> Question | None:
        asking = (pending.run.question() for pending in self._calls if pending.run)
        return next(filter(None, asking), None)

    def answer(self, text: str) -> None:
        for pending in self._calls:
            if pending.run and pending.run.question():
                pending.run.answer(text)

    def details(self) -> str:
        calls = self._calls
        clients = ", ".join(dict.fromkeys(pending.call.client for pending in calls))
        return f"{clients} ({len(calls)} calls)" if len(calls) > 1 else clients

    def refresh(self) -> None:
        for pending in self._calls:
            if pending.run:
                pending.run.refresh()

    def summary(self) -> str:
        return "The kernel is no longer shared."

    def epitaph(self) -> str:
        return "Sharing ended with the kernel."
