"""One request to the model: kept within the window and the budget, and entered in the history."""

from collections.abc import Sequence

from pydantic_ai.messages import ModelResponse
from pydantic_ai.tools import ToolDefinition

from truffle_magic.agent import compaction
from truffle_magic.agent.conversation import Conversation
from truffle_magic.agent.history import ToolCall, accept_reply, partial_reply, refusal, user_message
from truffle_magic.agent.metering import metered_reply
from truffle_magic.agent.run import Run
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Event, Notice, ReplyDiscarded, ReplyEnded, TextDelta
from truffle_magic.core.text import INTERRUPTED
from truffle_magic.models.faults import Overflow, Refusal
from truffle_magic.models.replier import Replier, Request
from truffle_magic.models.usage import overspent

_STOPPED_EARLY = f"{INTERRUPTED} This was stopped before you replied."
_ENDINGS = {
    "length": "The reply was cut short by the model's token limit.",
    "content_filter": "The reply was cut short by the provider's content filter.",
}


async def ask(
    run: Run,
    replier: Replier,
    conversation: Conversation,
    tools: Sequence[ToolDefinition],
    emit: Emit,
) -> tuple[str, list[ToolCall]]:
    """The next reply's text and calls. Text that was streamed before a stop or a fault is kept."""
    streamed: list[str] = []

    def follow(event: Event) -> None:
        if isinstance(event, TextDelta):
            streamed.append(event.text)
        elif isinstance(event, ReplyDiscarded):
            streamed.clear()
        emit(event)

    try:
        response = await _reply_that_fits(run, replier, conversation, tools, follow)
    except Refusal:
        conversation.set_aside(refusal())
        raise
    except BaseException as error:
        text = "".join(streamed)
        if text.strip():
            conversation.add(partial_reply(text))
        elif not isinstance(error, TruffleError):
            conversation.add(user_message(_STOPPED_EARLY))
        raise
    emit(ReplyEnded(response))
    # A replay's ids are new, so it need not search a long history for them at each step.
    kept, calls = accept_reply(response, () if run.is_replayed else conversation.messages)
    if ending := _ENDINGS.get(response.finish_reason or ""):
        emit(Notice(ending))
    if kept is None:
        emit(Notice("The model's reply was empty."))
        return "", []
    conversation.add(kept)
    if calls and (reason := overspent(run.usage, run.limits)):
        run.signal.abort(reason)
    return kept.text or "", calls


async def _reply_that_fits(
    run: Run,
    replier: Replier,
    conversation: Conversation,
    tools: Sequence[ToolDefinition],
    emit: Emit,
) -> ModelResponse:
    await compaction.compact_if_nearly_full(run, replier, conversation, emit)
    remedies = compaction.remedies(run, replier, conversation, emit)
    while True:
        request = Request(run.secrets.mask(run.instructions), compaction.view(conversation), tools)
        try:
            return await metered_reply(run, replier, request, emit)
        except Overflow:
            for remedy in remedies:
                if await remedy():
                    break
            else:
                raise
