"""The agent for plain scripts, with no IPython."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.guidance import read_guidance
from truffle_magic.agent.instructions import instructions_for
from truffle_magic.agent.run import Run
from truffle_magic.agent.turn import stoppable, turn_in
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.limits import Limits
from truffle_magic.models.choice import chosen_model, open_model
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import built_in_tools, choose_tools

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.models import Model


class Agent:
    """A conversation with a model that has tools.

    `model` is ``provider:name`` or a pydantic-ai model, and defaults to ``TRUFFLE_MODEL``.
    `tools` holds names of built-in tools and functions of your own, and defaults to all that are
    built in. Any other keyword sets the limit of that name, as in ``max_requests=10``.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Iterable[str | Callable[..., Any]] | None = None,
        instructions: str = "",
        **limits: Any,
    ) -> None:
        self._model = chosen_model(model)
        self._tools = choose_tools(built_in_tools(), tools)
        self._instructions = instructions
        if unknown := limits.keys() - {field.name for field in fields(Limits)}:
            raise TypeError(f"Agent() got an unexpected keyword argument {min(unknown)!r}")
        self._limits = Limits(**limits)
        self._conversation = Conversation()
        self._busy = False

    @property
    def history(self) -> list[ModelMessage]:
        return self._conversation.messages

    def reset(self) -> None:
        self._conversation = Conversation()

    async def run(
        self, prompt: str, *, signal: AbortSignal | None = None, on_event: Emit | None = None
    ) -> str:
        """Take one turn, and return the answer.

        Raises `Aborted` once `signal` is aborted and all that the turn started has ended.
        Cancelling the task does the same. Either way, the next turn carries on from there.
        """
        if not prompt.strip():
            raise TruffleError("The prompt is empty. Say what the agent should do.")
        if self._busy:
            raise TruffleError("This agent is in mid-turn. Wait for it, or make another Agent.")
        emit = on_event or (lambda event: None)
        self._busy = True
        try:
            with (signal or AbortSignal()).child() as child:
                run = Run(
                    tools=self._tools, limits=self._limits, scope=Scope(self._limits.grace, child)
                )
                return await self._take_turn(run, prompt, emit)
        finally:
            self._busy = False

    def run_sync(
        self, prompt: str, *, signal: AbortSignal | None = None, on_event: Emit | None = None
    ) -> str:
        """`run`, for code with no event loop. Ctrl-C stops the turn, and is then raised."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise TruffleError("An event loop is running here. Use: await agent.run(prompt)")
        return asyncio.run(self.run(prompt, signal=signal, on_event=on_event))

    async def _take_turn(self, run: Run, prompt: str, emit: Emit) -> str:
        async with stoppable(run), open_model(self._model, run.limits, emit) as replier:
            from truffle_magic.agent.loop import Loop

            guidance = read_guidance(run.signal)
            if guidance.notice:
                emit(Notice(guidance.notice))
            run.instructions = instructions_for(run.tools, guidance.text, self._instructions)
            with turn_in(self._conversation, run.secrets.mask(prompt)):
                loop = Loop(run, replier, self._conversation, emit)
                return await loop.answer(prompt, signal=run.signal)
