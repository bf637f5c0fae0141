"""The steps of a turn that `Agent` and ``%%agent`` share."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.instructions import Guidance, instructions_for, read_guidance
from truffle_magic.agent.run import Run
from truffle_magic.core.abort import Aborted, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice
from truffle_magic.core.offload import slow_import
from truffle_magic.core.tool import AnyTool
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


async def chosen_tools(setup: Setup, emit: Emit) -> dict[str, AnyTool]:
    """`emit` is told what an MCP server is doing, or why it cannot."""
    tools = dict(setup.tools)
    if setup.wanted is None:
        needs_servers = not setup.read_only
    else:
        needs_servers = not tools.keys() >= set(setup.wanted)
    if needs_servers:
        tools |= await setup.mcp.tools(setup.mcp_servers, emit)
    chosen = choose_tools(tools, setup.wanted)
    return only_reading(chosen) if setup.read_only else chosen


async def make_loop(
    setup: Setup, run: Run, replier: Replier, conversation: Conversation, emit: Emit
) -> tuple[Loop, Guidance]:
    """Completes `run` with its instructions and the type of its answer."""
    loop_class, answer_class = await _heavy_parts()
    if setup.answer_type is not None:
        run.typed_answer = answer_class(setup.answer_type)
    guidance = read_guidance(run.signal, run.tools.values())
    run.instructions = instructions_for(
        run.tools, guidance.text, setup.instructions, is_fenced=bool(run.confirm)
    )
    return loop_class(run, replier, conversation, emit), guidance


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
