"""``--ask``: waits for a yes, in a way that a stop can end."""

import itertools

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.display.frames import question
from truffle_magic.jupyter.view.cell_run import CellRun, Question
from truffle_magic.jupyter.view.cell_view import CellView
from truffle_magic.stop.user_code import user_code


class Approval:
    def __init__(self, view: CellView, run: CellRun) -> None:
        self.question: Question | None = None
        self._view, self._run = view, run
        self._numbers = itertools.count()
        self._answer, self._answered = "", Milestone()

    async def ask(self, tool_name: str) -> bool | str:
        """Whether the user agrees, or else what they said."""
        if not self._view.publisher.has_a_user:
            raise TruffleError(
                "Not run: it needs the user's yes, and there is no one to ask here. "
                "Run the notebook by hand, or without --ask."
            )
        prompt = f"Allow this {tool_name} call? [y/N] "
        said = (await self._in_view(prompt) if self._view.can_ask else self._typed(prompt)).strip()
        return {"y": True, "yes": True, "n": False, "no": False}.get(said.lower(), said)

    def answer(self, text: str) -> None:
        self.question, self._answer = None, text
        self._answered.reach()

    async def _in_view(self, prompt: str) -> str:
        self._answered = Milestone()
        self.question = Question(next(self._numbers), prompt)
        try:
            self._view.catch_up()
            await self._answered.wait()
        finally:
            self.question = None
        return self._answer

    def _typed(self, prompt: str) -> str:
        if not self._view.catch_up():
            self._run.refresh()
            print(question(self._run.transcript))
        try:
            with user_code():
                return input(prompt)
        except (KeyboardInterrupt, EOFError):
            raise Aborted from None
