"""Counts each request against the cell's limits."""

from pydantic_ai.messages import ModelResponse

from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, RequestStarted, TryFailed
from truffle_magic.models.faults import WouldBeCut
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
    failures: list[TryFailed] = []

    def follow(event: Event) -> None:
        if isinstance(event, TryFailed):
            failures.append(event)
        else:
            emit(event)

    try:
        response = await replier.reply(request, follow)
    except WouldBeCut:
        run.requests_started -= 1
        raise
    except TruffleError:
        # A request that was simply refused cost nothing.
        if len(failures) > 1 or _may_be_charged(failures):
            retries = len(failures) - 1
            run.usage += Usage(1, incomplete=_may_be_charged(failures), retries=retries)
        raise
    except BaseException:
        run.usage += Usage(1, incomplete=True, retries=len(failures))
        raise
    used = replier.usage_of(response)
    run.usage += used + Usage(incomplete=_may_be_charged(failures), retries=len(failures))
    if response.tool_calls and (reason := unenforceable(used, limits)):
        run.signal.abort(reason)
    return response


def _may_be_charged(failures: list[TryFailed]) -> bool:
    return any(failure.may_be_charged for failure in failures)
