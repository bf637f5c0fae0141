"""The agent for plain scripts, with no IPython."""

from __future__ import annotations

import asyncio
import inspect
import logging
import signal
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.run import Answer, Run
from truffle_magic.agent.turn import Setup, chosen_tools, make_loop, stoppable
from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.errors import TruffleError, advising_a_script
from truffle_magic.core.events import CallStarted, Emit, Event, Notice
from truffle_magic.core.limits import Limits
from truffle_magic.core.tool import Tool, tool
from truffle_magic.models.choice import MODEL_OPTIONS, chosen_model, open_model
from truffle_magic.stop.scope import Scope
from truffle_magic.tools import built_in_tools, choose_tools
from truffle_magic.tools.mcp.servers import McpServers

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.models import Model


class Agent:
    """A conversation with a model that has tools.

    `model` is ``provider:name`` or a pydantic-ai model, and defaults to ``TRUFFLE_MODEL``.
    `tools` holds names of tools and functions of your own, and defaults to all that are built in
    or come from `mcp_servers`. `approve`, plain or async, gets the name and the arguments of each
    call that could change something. It returns True to allow it, and False or a reason to refuse.
    Any other keyword is a limit or a setting of the model, as in ``max_requests=10``.
    """

    @advising_a_script()
    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Iterable[str | Callable[..., Any]] | None = None,
        instructions: str = "",
        mcp_servers: Mapping[str, Any] | None = None,
        approve: Callable[[str, Mapping[str, Any]], Answer | Awaitable[Answer]] | None = None,
        **limits: Any,
    ) -> None:
        model = chosen_model(model)  # type: ignore[assignment]
        options = {name: limits.pop(name) for name in MODEL_OPTIONS if name in limits}
        if unknown := limits.keys() - {field.name for field in fields(Limits)}:
            raise TypeError(f"Agent() got an unexpected keyword argument {min(unknown)!r}")
        if not (approve is None or callable(approve)):
            raise TypeError("approve must be a function of a call's name and its arguments")
        if not isinstance(mcp_servers, Mapping | None):
            raise TypeError("mcp_servers must be a dict of servers by name")
        given = [tools] if isinstance(tools, str) else tools or ()
        items = [item if isinstance(item, str | Tool) else tool(item) for item in given]
        self._setup = Setup(
            model=model,
            model_options={**options, "learnt": {}},
            tools=built_in_tools() | {item.name: item for item in items if isinstance(item, Tool)},
            wanted=None if tools is None else [getattr(item, "name", str(item)) for item in items],
            mcp=McpServers(),
            mcp_servers=mcp_servers or {},
            instructions=instructions,
        )
        if not mcp_servers:  # A misspelt name need not wait for the first turn.
            choose_tools(self._setup.tools, self._setup.wanted)
        self._limits, self._approve = Limits(**limits), approve
        self._conversation = Conversation()
        self._busy = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def history(self) -> list[ModelMessage]:
        return self._conversation.messages

    def reset(self) -> None:
        self._conversation = Conversation()

    def close(self) -> None:
        """End its MCP servers, which otherwise last as long as this process."""
        self._setup.mcp.close()

    async def run(
        self, prompt: str, *, signal: AbortSignal | None = None, on_event: Emit | None = None
    ) -> str:
        """Take one turn, and return the answer.

        Raises `Aborted` once `signal` is aborted and all that the turn started has ended.
        Cancelling the task does the same, and so does an exception from `on_event` or `approve`,
        which is then raised. However it ends, the next turn carries on from there.
        """
        if not prompt.strip():
            raise TruffleError("The prompt is empty. Say what the agent should do.")
        if self._busy:
            raise TruffleError("This agent is in mid-turn. Wait for it, or make another Agent.")
        self._busy = True
        try:
            with (signal or AbortSignal()).child() as child, advising_a_script():
                return await self._take_turn(prompt, child, on_event or (lambda event: None))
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

    async def _take_turn(self, prompt: str, signal: AbortSignal, on_event: Emit) -> str:
        faults: list[BaseException] = []

        def emit(event: Event) -> None:
            try:
                on_event(event)
            except BaseException as error:  # Raised from here, it would tear the history.
                faults.append(error)
                signal.abort()

        async def approve(call: CallStarted) -> Answer:
            try:
                with _plain_ctrl_c():
                    answer = self._approve(call.name, call.arguments) if self._approve else True
                return await answer if inspect.isawaitable(answer) else answer
            except (Exception, KeyboardInterrupt) as error:
                faults.append(error)
                raise Aborted from None

        with Scope(self._limits.grace, signal) as scope:
            run = Run(limits=self._limits, scope=scope, approve=self._approve and approve)
            try:
                return await self._converse(prompt, run, emit)
            finally:
                if faults:
                    raise faults[0] from None

    async def _converse(self, prompt: str, run: Run, emit: Emit) -> str:
        def emit_and_log(event: Event) -> None:
            emit(event)
            if isinstance(event, Notice):  # A script has no cell to show a server's fault in.
                logging.getLogger(__name__).warning(event.text)

        setup, conversation = self._setup, self._conversation
        async with stoppable(run, emit):
            run.tools = await chosen_tools(setup, emit_and_log)
            async with open_model(setup.model, run.limits, emit, **setup.model_options) as replier:
                loop, guidance = await make_loop(setup, run, replier, conversation, emit)
                if guidance.notice:
                    emit(Notice(guidance.notice))
                with conversation.turn(run.secrets.mask(prompt)):
                    return await loop.answer(prompt)


@contextmanager
def _plain_ctrl_c() -> Iterator[None]:
    """asyncio's handler only cancels a task, which a function that waits in `input` never sees."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGINT, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGINT, before)
        yield
