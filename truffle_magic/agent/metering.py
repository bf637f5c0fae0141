"""Counts each request against the cell's limits."""

from pydantic_ai.messages import ModelResponse

from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, RequestStarted, Retried, TryFailed
from truffle_magic.models.faults import Refusal, RequestTooLong
from truffle_magic.models.replier import Replier, Request
from truffle_magic.models.usage import Usage, limit_reached, overspent, unenforceable


async def metered_reply(run: Run, replier: Replier, request: Request, emit: Emit) -> ModelResponse:
    limits = run.limits
    if run.requests_started >= limits.max_requests:
        run.signal.abort(limit_reached("max_requests", limits.max_requests))
    elif reason := overspent(run.usage, limits):
        run.signal.abort(reason)
    run.signal.raise_if_aborted()
    run.requests_started += 1
    emit(RequestStarted())
    wasted, was_sent = Usage(), False

    def follow(event: Event) -> None:
        nonlocal wasted, was_sent
        if isinstance(event, TryFailed):
            was_sent = True
            wasted += Usage(incomplete=event.may_be_charged)
        elif isinstance(event, Retried):
            wasted += Usage(retries=1)
        else:
            emit(event)

    try:
        response = await replier.reply(request, follow)
    except RequestTooLong:
        run.requests_started -= 1
        raise
    except TruffleError as error:
        if isinstance(error, Refusal) and error.used:
            run.usage += wasted + error.used
        elif was_sent:
            run.usage += wasted + Usage(requests=1)
        raise
    except BaseException:
        run.usage += wasted + Usage(requests=1, incomplete=True)
        raise
    used = replier.usage_of(response)
    run.usage += wasted + used
    if response.tool_calls and (reason := unenforceable(used, limits)):
        run.signal.abort(reason)
    return response
