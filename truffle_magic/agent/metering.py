"""Counts each request against the cell's limits."""

from pydantic_ai.messages import ModelResponse

from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, RequestStarted
from truffle_magic.models.replier import Replier, Request
from truffle_magic.models.usage import UNMEASURED_REQUEST, limit_reached, overspent, unenforceable


async def metered_reply(run: Run, replier: Replier, request: Request, emit: Emit) -> ModelResponse:
    limits = run.limits
    if run.requests_started >= limits.max_requests:
        run.signal.abort(limit_reached("max_requests", limits.max_requests))
    elif reason := overspent(run.usage, limits):
        run.signal.abort(reason)
    run.signal.raise_if_aborted()
    run.requests_started += 1
    emit(RequestStarted())
    try:
        response = await replier.reply(request, emit)
    except TruffleError:
        raise
    except BaseException:
        run.usage += UNMEASURED_REQUEST
        raise
    used = replier.usage_of(response)
    run.usage += used
    if response.tool_calls and (reason := unenforceable(used, limits)):
        run.signal.abort(reason)
    return response
