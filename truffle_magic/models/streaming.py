"""Gets one whole reply out of a model, through whatever faults come first."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import anyio
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from truffle_magic.core.errors import TruffleError, setting
from truffle_magic.core.events import (
    Emit,
    Notice,
    ReplyDiscarded,
    Retried,
    Status,
    TextDelta,
    ThinkingDelta,
    TryFailed,
)
from truffle_magic.core.limits import Limits
from truffle_magic.core.text import duration, one_line
from truffle_magic.models import call_ids, ending, faults, schemas, templates, text_calls, vision
from truffle_magic.models.defaults import Extras
from truffle_magic.models.joined_calls import CallTracker
from truffle_magic.models.library_warnings import warnings_as_notices
from truffle_magic.models.replier import Request
from truffle_magic.models.silence import Silence
from truffle_magic.models.usage import Usage
from truffle_magic.models.window import Facts, Window
from truffle_magic.secrets.masking import Secrets

_LONGEST_WAIT = 60
_FIRST_WAIT = 0.5
_TOKENS_WITHOUT_A_STREAM = 21_000
"""Above this, pydantic-ai asks Anthropic for a stream whatever it is told."""


@dataclass
class ModelReplier:
    model: Model
    name: str
    limits: Limits
    settings: dict[str, object]
    extras: Extras
    window: Window
    facts: Facts
    address: str
    secrets: Secrets
    must_say_why_it_ended: set[str]
    """The providers whose reply counts as cut short if they neither said why nor closed it."""
    images_follow_results: bool
    schema_transformers: Sequence[object]
    _refused_images: set[str] = field(default_factory=set, init=False)

    @property
    def context_window(self) -> int | None:
        """What the server tells is known from its first reply on."""
        return self.window.tokens

    async def recheck_window(self) -> None:
        await self.window.recheck()

    def for_sub_agent(self, call_index: int) -> Self:
        return self

    def usage_of(self, response: m.ModelResponse) -> Usage:
        return Usage.of(response)

    async def reply(self, request: Request, emit: Emit) -> m.ModelResponse:
        with warnings_as_notices(emit):
            await self.window.admit(request, emit)
            response = await self._whole_reply(request, emit)
            if response.finish_reason == "content_filter":
                said = (response.provider_details or {}).get("refusal") or "its content filter"
                cause = one_line(self.secrets.mask(str(said)), 300).rstrip(".")
                raise faults.Refusal(self.name, cause, self.usage_of(response))
            try:
                await self.window.review(request, response, emit)
            except faults.Overflow:
                emit(TryFailed(may_be_charged=True))
                emit(ReplyDiscarded())
                raise
        if request.tools and (recovered := text_calls.recovered(response, self.name)):
            response = recovered
            emit(ReplyDiscarded())
            _relay_parts(response, emit)
        return call_ids.noting(response, self.name)

    async def _whole_reply(self, request: Request, emit: Emit) -> m.ModelResponse:
        known = self._refused_images | vision.refused_before(request.messages, self.name)
        refused, retries, most = set(known), 0, self.limits.max_retries
        extras = {} if self.facts.refuses_extras else self.extras.for_request(request.messages)
        dropped_extras = False
        while True:
            messages = [vision.without(refused, message) for message in request.messages]
            retry = f"Retry {retries + 1} of {most}" if retries < most else "Giving up"
            alternates = self.facts.needs_alternating_roles
            try:
                fitted = replace(request, messages=self._fitted(messages, alternates))
                response = await self._stream(fitted, self.settings | extras, retry, emit)
            except Exception as raised:
                error = faults.essence_of(raised)
            else:
                self.facts.refuses_extras |= dropped_extras
                return self._noting_images(response, request.messages, known, refused, emit)
            emit(TryFailed(faults.may_be_charged(error)))
            if not alternates and faults.says(error, "roles_must_alternate"):
                self.facts.needs_alternating_roles = True
                emit(ReplyDiscarded())
            elif blamed := vision.refused_by(error, messages):
                refused |= blamed
                emit(ReplyDiscarded())
            elif stale := self._thoughts_refused_by(error, messages):
                self.facts.stale_thoughts |= stale
                emit(ReplyDiscarded())
            elif extras and faults.may_be_about_a_setting(error):
                extras, dropped_extras = {}, True
                emit(ReplyDiscarded())
            else:
                await self._back_off_or_raise(error, retries, retry, emit)
                retries += 1
            emit(Retried())

    def _thoughts_refused_by(self, error: Exception, messages: list[m.ModelMessage]) -> set[str]:
        """All so far, by their signatures, since each is bound to those before it."""
        if not faults.says(error, "stale_thinking"):
            return set()
        signatures = (_signature(part) for message in messages for part in message.parts)
        return set(filter(None, signatures)) - self.facts.stale_thoughts

    def _fitted(self, messages: list[m.ModelMessage], alternates: bool) -> list[m.ModelMessage]:
        if stale := self.facts.stale_thoughts:
            messages = [_without_thoughts(stale, message) for message in messages]
        # Anthropic's format takes none of the ids that models need back.
        if self.model.system != "anthropic":
            messages = call_ids.restored(messages, self.name)
        if self.images_follow_results:
            messages = list(map(templates.with_images_after_results, messages))
        messages = text_calls.as_written(messages, self.name)
        return templates.alternating(messages) if alternates else messages

    async def _back_off_or_raise(
        self, error: Exception, retries: int, retry: str, emit: Emit
    ) -> None:
        cause = faults.cause_of(error, self.secrets)
        if faults.is_overflow(error):
            emit(ReplyDiscarded())  # The caller may make room and ask again.
            await self.window.recheck()
            raise faults.Overflow(self.window.too_long(cause))
        if faults.is_against_policy(error):
            raise faults.Refusal(self.name, cause)
        pause = self._pause_or_raise(error, cause, retries)
        emit(ReplyDiscarded())
        emit(Status(f"{cause}. {retry}", deadline=time.monotonic() + pause))
        await anyio.sleep(pause)
        emit(Status("Waiting for the model"))

    def _pause_or_raise(self, error: Exception, cause: str, retries: int) -> float:
        asked = faults.wait_asked_by(error)
        too_long = asked is not None and asked > _LONGEST_WAIT
        if too_long or retries >= self.limits.max_retries or not faults.is_transient(error):
            wait = f" It asks for a wait of {duration(asked)}." if asked and too_long else ""
            way_out = faults.way_out(error, self.name, self.address, self.window.server)
            raise TruffleError(f"{self.name} failed: {cause}.{wait} {way_out}")
        # An overload tends to last, so four retries span over a minute: 2, 8, 32 and 60 s.
        doublings = 2 * (retries + 1) if faults.is_busy(error) else retries
        backoff = min(_FIRST_WAIT * 2.0 ** min(doublings, 10), _LONGEST_WAIT)
        # A generator of its own, so as not to move the user's seeded one.
        backoff *= random.Random().uniform(0.75, 1)
        if asked is None:
            return backoff
        # After a first retry, its estimate has proved too hopeful. 0 is none: it means at once.
        return max(asked, backoff) if retries and asked else asked

    def _noting_images(
        self,
        response: m.ModelResponse,
        messages: Sequence[m.ModelMessage],
        known: set[str],
        refused: set[str],
        emit: Emit,
    ) -> m.ModelResponse:
        """Only a reply shows that the images were to blame, so only now is that remembered."""
        if not refused:
            return response
        self._refused_images |= refused
        newest = vision.images_in(messages[-1:])
        if vision.EVERY_IMAGE in refused - known or any(
            vision.is_among(i, refused) for i in newest
        ):
            what = "takes no images" if vision.EVERY_IMAGE in refused else "refused an image"
            emit(Notice(f"The model {what}, so it answered without seeing it."))
        elif refused != known:
            emit(Notice("The model refused an image from earlier on, so that is now left out."))
        return vision.noting(response, self.name, refused)

    async def _stream(
        self, request: Request, settings: dict[str, object], retry: str, emit: Emit
    ) -> m.ModelResponse:
        parameters = ModelRequestParameters(
            function_tools=[schemas.fitted(t, self.schema_transformers) for t in request.tools],
            instruction_parts=[m.InstructionPart(content=request.instructions)],
        )
        # The direct API leaves this out. Mistral, for one, takes only call ids of its own form.
        messages = self.model.prepare_messages(list(request.messages), parameters)
        calls, silence = CallTracker(), Silence(self.limits.stall_timeout, retry, emit)
        counts_as_it_goes = False
        with silence.limited(), ending.watched() as end:
            try:
                async with model_request_stream(
                    self.model,
                    messages,
                    model_settings=cast(ModelSettings, settings),
                    model_request_parameters=parameters,
                ) as stream:
                    try:
                        async for event in stream:
                            silence.end()
                            if isinstance(event, m.PartStartEvent) and stream.usage.total_tokens:
                                counts_as_it_goes = True
                            calls.follow(event)
                            _relay(event, emit)
                    except BaseException:
                        end.hang_up()
                        raise
            except Exception:
                if not end.whole:
                    raise
            if end.whole:
                return await self._read_whole(messages, settings, parameters, emit)
        if silence.lasted_too_long:
            raise faults.BrokenStream(
                f"Nothing came for {self.limits.stall_timeout:g} s ({setting('stall_timeout')})"
            )
        response = stream.get()
        # Otherwise the usage is the last thing to come.
        was_closed = end.said_done or (response.usage.total_tokens > 0 and not counts_as_it_goes)
        if self._was_cut(response, was_closed):
            raise faults.BrokenStream(faults.CUT_SHORT)
        return calls.parted(response)

    async def _read_whole(
        self,
        messages: list[m.ModelMessage],
        settings: dict[str, object],
        parameters: ModelRequestParameters,
        emit: Emit,
    ) -> m.ModelResponse:
        """The server ignored ``stream``. This sends nothing: the client has kept the answer."""
        response = await model_request(
            self.model,
            messages,
            model_settings=cast(ModelSettings, settings | {"max_tokens": _TOKENS_WITHOUT_A_STREAM}),
            model_request_parameters=parameters,
        )
        if response.finish_reason == "error":
            raise faults.BrokenStream(faults.CUT_SHORT)
        _relay_parts(response, emit)
        return response

    def _was_cut(self, response: m.ModelResponse, was_closed: bool) -> bool:
        reason = response.finish_reason
        if reason == "error" or (reason is None and response.state != "complete"):
            return True
        is_presumed = reason in (None, "stop", "tool_call") and not (
            response.provider_details or {}
        ).get("finish_reason")
        return (
            is_presumed and not was_closed and response.provider_name in self.must_say_why_it_ended
        )


def _signature(part: object) -> str | None:
    return part.signature if isinstance(part, m.ThinkingPart) else None


def _without_thoughts(signatures: set[str], message: m.ModelMessage) -> m.ModelMessage:
    if not isinstance(message, m.ModelResponse):
        return message
    return replace(message, parts=[p for p in message.parts if _signature(p) not in signatures])


def _relay_parts(response: m.ModelResponse, emit: Emit) -> None:
    for index, part in enumerate(response.parts):
        _relay(m.PartStartEvent(index=index, part=part), emit)


def _relay(event: m.ModelResponseStreamEvent, emit: Emit) -> None:
    match event:
        case m.PartDeltaEvent(delta=m.TextPartDelta(content_delta=text)):
            emit(TextDelta(text))
        case m.PartStartEvent(part=m.TextPart(content=text)):
            emit(TextDelta(text))
        case m.PartDeltaEvent(delta=m.ThinkingPartDelta(content_delta=str(text))):
            emit(ThinkingDelta(text))
        case m.PartStartEvent(part=m.ThinkingPart(content=text)):
            emit(ThinkingDelta(text))
        case m.PartStartEvent(part=m.ToolCallPart(tool_name=name)):
            emit(Status(f"Writing a call of {name[:64]}"))
