"""Waits for a yes, in a way that a stop can end."""

from truffle_magic.core.abort import Aborted
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.milestone import Milestone
from truffle_magic.display.frames import question
from truffle_magic.jupyter.views import run_cache
from truffle_magic.jupyter.views.cell_run import CellRun, Question
from truffle_magic.jupyter.views.cell_view import CellView
from truffle_magic.stop.user_code import user_code

_ALL = "all"
_VERDICTS = {"y": True, "yes": True, _ALL: True, "n": False, "no": False}


def as_refusal(reason: str) -> str:
    """An answer that refuses, even if the reason reads as a yes."""
    return "n" if reason.strip().lower() in _VERDICTS else reason


class Approval:
    def __init__(self, view: CellView, run: CellRun, *, busy: bool) -> None:
        self.question: Question | None = None
        self._view, self._run = view, run
        self._busy, self._allows_all = busy, False
        self._answer, self._answered = "", Milestone()

    async def ask(self, tool_name: str) -> bool | str:
        """Whether the user agrees, or else what they said."""
        if self._allows_all:
            return True
        if not self._view.publisher.has_a_user:
            raise TruffleError(
                "Not run: it needs the user's yes, and there is no one to ask here. "
                "Run the notebook by hand, or without --ask."
            )
        said = await self._say(f"Allow this {tool_name} call?")
        self._allows_all = said.lower() == _ALL
        return _VERDICTS.get(said.lower(), said)

    async def confirm(self, text: str) -> bool | str | None:
        """As `ask`, but an earlier "all" does not answer it. None if there is nobody to ask."""
        if not (self._view.publisher.has_a_user and self.can_be_seen):
            return None
        said = await self._say(text)
        return _VERDICTS.get(said.lower(), said)

    @property
    def can_be_seen(self) -> bool:
        """Once its cell has returned, only the companion can show a question."""
        page = self._view.publisher.request.get("header", {}).get("session")
        return self._busy or page in run_cache.notebooks

    async def _say(self, text: str) -> str:
        prompt = f"{text} [y/N] "
        in_view = self._view.can_ask or not self._busy
        return (await self._in_view(prompt) if in_view else self._typed(prompt)).strip()

    def answer(self, text: str) -> None:
        self.question, self._answer = None, text
        self._answered.reach()

    async def _in_view(self, prompt: str) -> str:
        self._answered = Milestone()
        self.question = Question(next(self._view.question_numbers), prompt, approval=True)
        try:
            self._view.catch_up()
            await self._answered.wait()
        finally:
            self.question = None
        return self._answer

    def _typed(self, prompt: str) -> str:
        if not self._view.catch_up():
            self._run.refresh()
            # In the prompt, which %%capture does not hide.
            prompt = f"{question(self._run.transcript)}\n{prompt}"
        try:
            with user_code():
                return input(prompt)
        except (KeyboardInterrupt, EOFError):
            raise Aborted from None
