"""What finished calls left running. A stop ends that too, and has to say so."""

from truffle_magic.core.milestone import Milestone
from truffle_magic.process.keeper.tree import Process
from truffle_magic.process.trees import Trees
from truffle_magic.stop.children import Children
from truffle_magic.stop.scope import Scope


class Leftovers(Children):
    """Knows which call left each command or child process behind."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._commands: dict[Milestone, str] = {}
        self._trees: set[Trees] = set()
        self._processes: dict[Process, str] = {}

    def expect_process(self, *, is_worker: bool) -> Trees:
        trees = super().expect_process(is_worker=is_worker)
        if not is_worker:
            self._trees.add(trees)
        return trees

    def note_call(self, call: str, commands: list[Milestone]) -> None:
        """It has returned. Each milestone is reached once all of a command's tree has ended."""
        for gone in commands:
            self._commands[gone] = call
            gone.then(self._forget_ended)
        roots = [root for trees in self._trees.copy() for root in trees.roots.copy()]
        self._processes = {root: self._processes.get(root, call) for root in roots if root.now()}

    def pids(self) -> list[int]:
        return [process.pid for process in self._processes if process.now()]

    async def ended_by_the_stop(self) -> list[str]:
        if self._processes:
            await self.scope.settle()
        calls = [call for process, call in self._processes.items() if not process.now()]
        return [
            f"The stop also ended what `{call}` had left running, unless that had detached."
            for call in dict.fromkeys([*self._commands.copy().values(), *calls])
        ]

    def _forget_ended(self) -> None:
        for gone in self._commands.copy():
            if gone.reached and not self.scope.signal.aborted:
                self._commands.pop(gone, None)
