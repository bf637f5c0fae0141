"""Keeps a long conversation within the model's window: shrink old results, then summarise."""

import math
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial

from pydantic_ai.messages import ModelMessage, ModelResponse, ToolReturnPart

from truffle_magic.agent.conversation import Compaction, Conversation
from truffle_magic.agent.history import as_text, user_message, with_results
from truffle_magic.agent.metering import metered_reply
from truffle_magic.agent.run import Run
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.core.text import plural, shorten
from truffle_magic.models.faults import Overflow
from truffle_magic.models.replier import Replier, Request, Served

_NEARLY_FULL = 0.8
_CHARS_PER_TOKEN = 3  # Low on purpose: tables and code take more tokens than prose.
_MOST_CHARS_PER_TOKEN = 6
_SHRUNK_CHARS = 600
_SUMMARY_CHARS = 6_000
_SUMMARY_ATTEMPTS = 3
_SUMMARISE = (
    "Summarise this conversation for the assistant that will carry it on. Keep the user's goals "
    "and constraints, the names of files and variables, results, and what is still to do. Be brief."
)


def view(conversation: Conversation) -> list[ModelMessage]:
    """The history as the model is sent it."""
    state, messages = conversation.compaction, conversation.messages
    older = [_shrunk(message) for message in messages[state.summarised : state.shrunk]]
    recent = messages[max(state.summarised, state.shrunk) :]
    if not state.summarised:
        return [*older, *recent]
    summary = f"Summary of the conversation so far:\n{state.summary}"
    return [user_message(summary), *older, *recent]


def remedies(
    run: Run, replier: Replier, conversation: Conversation, emit: Emit
) -> Iterator[Callable[[], Awaitable[bool]]]:
    """Ways to make room, the cheapest first. Each says whether it changed anything."""
    window = replier.context_window or math.inf
    if len(conversation.turns[-1].prompt) > window * _MOST_CHARS_PER_TOKEN:
        return  # No room would be enough, and a summary costs a request.
    messages = conversation.messages
    this_turn = len(messages) - len(conversation.turns[-1].messages)
    replies = [n for n, message in enumerate(messages) if isinstance(message, ModelResponse)]
    # A cut before a turn or before a reply never parts a call from its result.
    latest_step = max([this_turn, *replies])
    yield partial(shrink, conversation, latest_step, emit)
    yield partial(summarise, run, replier, conversation, this_turn, emit)
    yield partial(shrink, conversation, len(messages), emit)
    yield partial(summarise, run, replier, conversation, latest_step, emit)


async def compact_if_nearly_full(
    run: Run, replier: Replier, conversation: Conversation, emit: Emit
) -> None:
    def is_nearly_full() -> bool:
        if (window := replier.context_window) is None:
            return False
        size = len(run.instructions) + len(as_text(view(conversation)))
        return size / _CHARS_PER_TOKEN >= window * _NEARLY_FULL

    if not is_nearly_full():
        return
    if isinstance(replier, Served):
        await replier.recheck_window()
    for remedy in remedies(run, replier, conversation, emit):
        if not is_nearly_full():
            return
        await remedy()


async def shrink(conversation: Conversation, end: int, emit: Emit) -> bool:
    state = conversation.compaction
    fresh = conversation.messages[max(state.summarised, state.shrunk) : end]
    if not (count := sum(_is_large(part) for message in fresh for part in message.parts)):
        return False
    conversation.turns[-1].compaction = replace(state, shrunk=end)
    emit(Notice(f"Shortened {plural(count, 'earlier tool result')} to fit the model's window."))
    return True


async def summarise(
    run: Run, replier: Replier, conversation: Conversation, end: int, emit: Emit
) -> bool:
    state = conversation.compaction
    if not (covered := conversation.messages[state.summarised : end]):
        return False
    text = f"{state.summary}\n\n{as_text([_shrunk(message) for message in covered])}".strip()
    emit(Status("Summarising the conversation"))
    summary = await _summary_of(text, run, replier, emit)
    turn, total = conversation.turns[-1], len(conversation.messages)
    if total - len(turn.messages) < end < total:
        # The summary reaches into the turn under way, whose prompt must not be paraphrased.
        summary += f"\n\nThe user's latest request:\n{run.secrets.mask(turn.prompt)}"
    turn.compaction = Compaction(summary, summarised=end, shrunk=max(end, state.shrunk))
    emit(Notice(f"Summarised {plural(len(covered), 'earlier message')}."))
    return True


async def _summary_of(text: str, run: Run, replier: Replier, emit: Emit) -> str:
    room = min(len(text), (replier.context_window or len(text)) * _CHARS_PER_TOKEN // 2)
    for attempt in range(_SUMMARY_ATTEMPTS):
        request = Request(_SUMMARISE, [user_message(shorten(text, room // 3**attempt))])
        try:
            response = await metered_reply(
                run,
                replier,
                request,
                lambda event: isinstance(event, Status | Notice) and emit(event),
            )
        except Overflow:
            if attempt == _SUMMARY_ATTEMPTS - 1:
                raise
        else:
            break
    # An excerpt is better than nothing from a model that gave no summary.
    longest = min(_SUMMARY_CHARS, max(min(room, (replier.context_window or 2 * room) // 2), 1_000))
    return shorten((response.text or "").strip() or text, longest)


def _is_large(part: object) -> bool:
    return isinstance(part, ToolReturnPart) and (
        not isinstance(part.content, str) or len(part.content) > _SHRUNK_CHARS
    )


def _shrunk(message: ModelMessage) -> ModelMessage:
    return with_results(message, lambda part: shorten(part.model_response_str(), _SHRUNK_CHARS))
