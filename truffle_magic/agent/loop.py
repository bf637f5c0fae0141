"""The agent: ask the model, run its calls, and again until it makes none."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import anyio
from pydantic_ai.messages import ModelRequest

from truffle_magic.agent.asking import ask
from truffle_magic.agent.calls import Execution, execute_all
from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.history import ToolCall, user_message
from truffle_magic.agent.run import Run
from truffle_magic.agent.schema import definition_of
from truffle_magic.core.abort import AbortSignal, cancel_on_abort
from truffle_magic.core.events import Emit, SubAgentEvent
from truffle_magic.core.result import Image
from truffle_magic.core.text import map_strings
from truffle_magic.models.replier import Replier


class Loop:
    """One agent's turn. However it ends, the conversation is left valid."""

    def __init__(
        self, run: Run, replier: Replier, conversation: Conversation, emit: Emit, depth: int = 0
    ) -> None:
        self._run, self._replier, self._conversation = run, replier, conversation
        self._emit, self._depth = emit, depth
        self._sub_agent_slots = anyio.Semaphore(run.limits.max_parallel_agents)
        self._typed_answer = run.typed_answer if depth == 0 else None
        deepest = depth >= run.limits.max_agent_depth
        self._tools = {n: t for n, t in run.tools.items() if not (deepest and t.traits.delegates)}
        if self._typed_answer:
            self._tools[self._typed_answer.tool.name] = self._typed_answer.tool
        self._definitions = [definition_of(tool) for tool in self._tools.values()]
        self._text = ""

    async def answer(self, *prompt: str | Image, signal: AbortSignal) -> str:
        with cancel_on_abort(signal):
            await self._converse(prompt, signal)
            while self._typed_answer and (reminder := self._typed_answer.reminder(self._text)):
                await self._converse((reminder,), signal)
        return self._text

    async def _converse(self, prompt: Sequence[str | Image], signal: AbortSignal) -> None:
        self._conversation.add(user_message(*map_strings(self._run.secrets.mask, list(prompt))))
        while calls := await self._ask_model(signal):
            await self._run_tools(calls, signal)

    async def _ask_model(self, signal: AbortSignal) -> list[ToolCall]:
        signal.raise_if_aborted()
        if self._typed_answer and self._typed_answer.given:
            return []
        self._text, calls = await ask(
            self._run, self._replier, self._conversation, self._definitions, self._emit
        )
        return calls

    async def _run_tools(self, calls: list[ToolCall], signal: AbortSignal) -> None:
        executions = [
            Execution(call, self._tools, self._run, self._emit, partial(self._delegate, n, call.id))
            for n, call in enumerate(calls)
        ]
        try:
            await execute_all(executions, signal)
        finally:
            self._conversation.add(ModelRequest([execution.settle() for execution in executions]))

    async def _delegate(self, index: int, call_id: str, task: str, signal: AbortSignal) -> str:
        conversation = Conversation()
        conversation.begin(task)
        sub_agent = Loop(
            self._run,
            self._replier.for_sub_agent(index),
            conversation,
            lambda event: self._emit(SubAgentEvent(call_id, event)),
            self._depth + 1,
        )
        async with self._sub_agent_slots:
            return await sub_agent.answer(task, signal=signal)
