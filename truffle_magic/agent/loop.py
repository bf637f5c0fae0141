"""The agent: ask the model, run its calls, and again until it makes none."""

from collections.abc import Sequence
from functools import partial

import anyio
from pydantic_ai.messages import ModelRequest

from truffle_magic.agent.asking import ask
from truffle_magic.agent.calls import Execution, execute_all
from truffle_magic.agent.consent import with_consent_arguments
from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.failures import Failures
from truffle_magic.agent.history import ToolCall, as_text, user_message
from truffle_magic.agent.run import Run
from truffle_magic.agent.schema import definition_of
from truffle_magic.core.abort import cancel_on_abort
from truffle_magic.core.events import Emit, Notice, Steered, SubAgentEvent
from truffle_magic.core.result import Image, Result
from truffle_magic.core.text import INTERRUPTED, map_strings, shorten
from truffle_magic.core.tool import Call
from truffle_magic.models.replier import Replier


class Loop:
    """One agent's turn. However it ends, the conversation is left valid."""

    def __init__(
        self,
        run: Run,
        replier: Replier,
        conversation: Conversation,
        emit: Emit,
        callers: tuple[str, ...] = (),
    ) -> None:
        self._run, self._replier, self._conversation = run, replier, conversation
        self._emit, self._callers = emit, callers
        self._sub_agent_slots = anyio.Semaphore(run.limits.max_parallel_agents)
        self._typed_answer = None if callers else run.typed_answer
        deepest = len(callers) >= run.limits.max_agent_depth
        self._tools = {n: t for n, t in run.tools.items() if not (deepest and t.traits.delegates)}
        if self._typed_answer:
            self._tools[self._typed_answer.tool.name] = self._typed_answer.tool
        self._definitions = [definition_of(tool) for tool in self._tools.values()]
        if run.confirm:
            described = zip(self._tools.values(), self._definitions, strict=True)
            self._definitions = [with_consent_arguments(*each) for each in described]
        self._text = ""
        self._failures = Failures()

    async def answer(self, *prompt: str | Image) -> str:
        try:
            with cancel_on_abort(self._run.signal):
                await self._converse(prompt)
                while self._typed_answer and (reminder := self._typed_answer.reminder(self._text)):
                    await self._converse((reminder,))
        finally:
            if self._run.signal.aborted and not self._callers:
                for note in await self._run.children.ended_by_the_stop():
                    self._conversation.add(user_message(f"[{note}]"))
                    self._emit(Notice(note))
        return self._text

    async def _converse(self, prompt: Sequence[str | Image]) -> None:
        self._conversation.add(user_message(*map_strings(self._run.secrets.mask, list(prompt))))
        while (calls := await self._ask_model()) or self._is_steered:
            if calls:
                await self._run_tools(calls)

    @property
    def _is_steered(self) -> bool:
        """The user speaks to the cell's own agent, and never to a sub-agent."""
        return not self._callers and bool(self._run.steering.waiting)

    def _take_messages(self) -> None:
        for text in map(self._run.secrets.mask, self._run.steering.take()):
            self._conversation.add(user_message(text))
            self._emit(Steered(text))
        self._failures = Failures()
        if self._typed_answer:
            self._typed_answer.given = False  # It was given without them.

    async def _ask_model(self) -> list[ToolCall]:
        self._run.signal.raise_if_aborted()
        if self._is_steered:
            self._take_messages()
        if self._typed_answer and self._typed_answer.given:
            return []
        self._text, calls = await ask(
            self._run, self._replier, self._conversation, self._definitions, self._emit
        )
        return calls

    async def _run_tools(self, calls: list[ToolCall]) -> None:
        shared = self._tools, self._run, self._emit, self._callers, self._conversation.seen
        executions = [
            Execution(call, *shared, partial(self._delegate, n, call.id))
            for n, call in enumerate(calls)
        ]
        try:
            await execute_all(executions, self._run.signal)
        finally:
            self._conversation.add(ModelRequest([execution.settle() for execution in executions]))
        if self._run.is_replayed or self._is_steered:
            return
        if warning := self._failures.review([execution.failure for execution in executions]):
            self._conversation.add(user_message(f"[{warning}]"))

    async def _delegate(self, index: int, call_id: str, task: str, call: Call) -> str:
        conversation = Conversation()
        conversation.begin(task)
        sub_agent = Loop(
            self._run,
            self._replier.for_sub_agent(index),
            conversation,
            lambda event: self._emit(SubAgentEvent(call_id, event)),
            (*self._callers, call_id),
        )
        try:
            async with self._sub_agent_slots:
                return await sub_agent.answer(task)
        finally:
            so_far = shorten(as_text(conversation.messages[1:]), call.limits.max_result_bytes)
            call.report(lambda: Result(so_far.removesuffix(INTERRUPTED), shown=()))
