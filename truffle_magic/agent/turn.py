"""One turn from end to end. A cell and `Agent` both take theirs here."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.guidance import Guidance, read_guidance
from truffle_magic.agent.instructions import instructions_for
from truffle_magic.agent.run import Run
from truffle_magic.core.abort import Aborted, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, Notice
from truffle_magic.core.offload import slow_import
from truffle_magic.core.result import Image
from truffle_magic.core.tool import AnyTool
from truffle_magic.models.choice import chosen_model, open_model
from truffle_magic.models.replier import Replier
from truffle_magic.models.usage import limit_reached
from truffle_magic.tools import choose_tools, only_reading
from truffle_magic.tools.mcp.servers import McpServers

if TYPE_CHECKING:
    from truffle_magic.agent.answer import TypedAnswer
    from truffle_magic.agent.loop import Loop


@dataclass(frozen=True, kw_only=True)
class Setup:
    model: object
    model_options: Mapping[str, Any]
    tools: Mapping[str, AnyTool]
    wanted: Collection[str] | None = None
    """Names among `tools` and the tools of `mcp_servers`. None for all."""
    read_only: bool = False
    mcp: McpServers
    mcp_servers: Mapping[str, Any] = field(default_factory=dict)
    instructions: str = ""
    answer_type: object = None


class TurnTaker:
    """A notebook overrides the public methods that follow `take`."""

    def __init__(self, setup: Setup, run: Run, conversation: Conversation, emit: Emit) -> None:
        self.setup, self.run, self.conversation, self.emit = setup, run, conversation, emit

    async def take(self, prompt: str) -> object:
        """The answer: text, or an instance of the setup's type."""
        run, setup = self.run, self.setup
        async with stoppable(run, self.emit):
            run.tools = await self._tools()
            async with self.replies(prompt) as (replier, emit):
                loop, answer_of = await _heavy_parts()
                typed = None if setup.answer_type is None else answer_of(setup.answer_type)
                run.typed_answer = typed
                self.note_guidance(guidance := read_guidance(run.signal, run.tools.values()))
                run.instructions = instructions_for(
                    run.tools, guidance.text, setup.instructions, is_fenced=bool(run.confirm)
                )
                agent = loop(run, replier, self.conversation, emit)
                async with self.entered(run.secrets.mask(prompt)) as lead:
                    text = await agent.answer(*lead, prompt, typed.instruction if typed else "")
                return typed.value if typed else text

    def replies(self, prompt: str) -> AbstractAsyncContextManager[tuple[Replier, Emit]]:
        """The replier, and the function that the turn's events must go to."""
        return self.model_replies(self.emit)

    @asynccontextmanager
    async def model_replies(self, emit: Emit) -> AsyncIterator[tuple[Replier, Emit]]:
        model, options = chosen_model(self.setup.model), self.setup.model_options
        async with open_model(model, self.run.limits, self.emit, **options) as replier:
            yield replier, emit

    def note_server(self, event: Event) -> None:
        """What an MCP server is doing, or why it cannot."""
        self.emit(event)

    def note_guidance(self, guidance: Guidance) -> None:
        if guidance.notice:
            self.emit(Notice(guidance.notice))

    @asynccontextmanager
    async def entered(self, prompt: str) -> AsyncIterator[Sequence[str | Image]]:
        """Begins the turn in the conversation, and yields what goes before its prompt."""
        with self.conversation.turn(prompt):
            yield ()

    async def _tools(self) -> dict[str, AnyTool]:
        setup, tools = self.setup, dict(self.setup.tools)
        wanted = setup.wanted
        if not setup.read_only if wanted is None else not tools.keys() >= set(wanted):
            tools |= await setup.mcp.tools(setup.mcp_servers, self.note_server)
        chosen = choose_tools(tools, wanted)
        return only_reading(chosen) if setup.read_only else chosen


@slow_import
def _heavy_parts() -> tuple[type[Loop], type[TypedAnswer]]:
    from truffle_magic.agent.answer import TypedAnswer
    from truffle_magic.agent.loop import Loop

    return Loop, TypedAnswer


@asynccontextmanager
async def stoppable(run: Run, emit: Emit) -> AsyncIterator[None]:
    """Within the block, an abort, a limit and a cancellation of the task all end the run alike."""
    timer = None
    if (seconds := run.limits.max_seconds) is not None:
        # A thread, since the code to be stopped may be blocking the event loop.
        reason = limit_reached("max_seconds", seconds)
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), run.signal.abort, [reason])
        timer.daemon = True
        timer.start()
    try:
        with cancel_on_abort(run.signal):
            yield
    except Aborted as aborted:
        run.signal.abort(aborted.reason)
        if isinstance(run.signal.reason, TruffleError):
            raise run.signal.reason from None
        raise
    except asyncio.CancelledError:
        run.signal.abort()
        raise
    finally:
        if timer is not None:
            timer.cancel()
        await run.scope.settle()
        for note in dict.fromkeys(run.children.notes):
            emit(Notice(note))
