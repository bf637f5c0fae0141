"""Puts a run's question to the user: in the companion's box, or else as `input` would."""

from collections.abc import Callable
from dataclasses import asdict

from truffle_magic.compat.ipykernel import input_requests
from truffle_magic.jupyter.views.cell_run import CellRun, Question
from truffle_magic.jupyter.views.publisher import Publisher
from truffle_magic.jupyter.views.run_cache import CONTROLS
from truffle_magic.jupyter.views.steering_box import SteeringBox


class Questions:
    def __init__(self, publisher: Publisher, run: CellRun, *, busy: bool) -> None:
        self._publisher, self._run, self._busy = publisher, run, busy
        # A front end answers an input request only while the cell runs.
        self._request = input_requests(publisher.kernel) if busy and publisher.has_a_user else None
        self._poll: Callable[[], str | None] | None = None
        self._requested: int | None = None
        self._shown: Question | None = None
        self._slot = ""
        self._steering_box = SteeringBox(publisher, run)
        run.controls.callback(self._steering_box.close)

    @property
    def can_ask(self) -> bool:
        return self._publisher.has_companion or self._request is not None

    @property
    def request_is_open(self) -> bool:
        """Such a request cannot be withdrawn, but it goes with a page that is reloaded."""
        cached = self._publisher.cached
        return self._poll is not None and not (cached and cached.answered == self._requested)

    def update(self) -> None:
        self._steering_box.update()
        if self._poll and (answer := self._poll()) is not None:
            self._poll = None
            if self._requested is not None:
                self._run.answer_to(self._requested, answer)
        question = self._run.question()
        if question != self._shown and (cached := self._publisher.cached):
            self._shown = question
            self._slot = self._slot or self._publisher.open_slot("controls")
            controls = {"run": cached.id, "holdsUp": self._busy or self._run.blocks_its_cell}
            box = {CONTROLS: {**controls, "question": asdict(question)}} if question else {}
            self._publisher.update(self._slot, {"text/plain": "", **box})
        if question and question.waiting and question.number != self._requested:
            if self._request and not self._publisher.has_companion:
                self._requested = question.number
                self._poll = self._request(question.prompt, question.secret)
            else:
                self._poll = None
