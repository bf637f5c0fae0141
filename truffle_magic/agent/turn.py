"""One turn from end to end: its time limit, its place in the conversation, and how it ends."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from truffle_magic.agent.conversation import Conversation, Turn
from truffle_magic.agent.run import Run
from truffle_magic.core.abort import Aborted, cancel_on_abort
from truffle_magic.core.errors import TruffleError
from truffle_magic.models.usage import limit_reached


@asynccontextmanager
async def stoppable(run: Run) -> AsyncIterator[None]:
    """Within the block, an abort, a limit and a cancellation of the task all end the run alike."""
    seconds = run.limits.max_seconds
    timer = None
    if seconds is not None:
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


@contextmanager
def turn_in(conversation: Conversation, prompt: str, cell_id: str | None = None) -> Iterator[Turn]:
    """A turn that fails before any reply is taken out again, so that it can simply be retried."""
    turn = conversation.begin(prompt, cell_id)
    try:
        yield turn
    except TruffleError:
        if not any(message.kind == "response" for message in turn.messages):
            conversation.withdraw()
        raise
