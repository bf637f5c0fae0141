"""Gets one whole reply out of a model, through whatever faults come first."""

import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import anyio
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from truffle_magic.core.errors import TruffleError, advice, setting
from truffle_magic.core.events import Emit, Notice, ReplyDiscarded, Status, TextDelta, ThinkingDelta
from truffle_magic.core.limits import Limits
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.text import duration
from truffle_magic.models import faults, vision
from truffle_magic.models.joined_calls import CallTracker
from truffle_magic.models.library_warnings import warnings_as_notices
from truffle_magic.models.replier import Request
from truffle_magic.models.usage import Usage

_LONGEST_WAIT = 60
_FIRST_WAIT = 0.5


@dataclass
class ModelReplier:
    model: Model
    name: str
    limits: Limits
    settings: dict[str, object]
    context_window: int | None
    address: str
    secrets: Secrets
    must_say_why_it_ended: set[str]
    """The providers whose reply counts as cut short if they sent no finish reason."""
    _refused_images: set[str] = field(default_factory=set, init=False)

    def for_sub_agent(self, call_index: int) -> Self:
        return self

    def usage_of(self, response: m.ModelResponse) -> Usage:
        return Usage.of(response)

    async def reply(self, request: Request, emit: Emit) -> m.ModelResponse:
        known = self._refused_images | vision.refused_before(request.messages, self.name)
        refused, retries = set(known), 0
        while True:
            messages = [vision.without(refused, message) for message in request.messages]
            try:
                with warnings_as_notices(emit):
                    response = await self._stream(replace(request, messages=messages), emit)
            except Exception as raised:
                error = faults.essence_of(raised)
                if blamed := vision.refused_by(error, messages):
                    refused |= blamed
                    emit(ReplyDiscarded())
                    continue
                pause = self._pause_or_raise(error, retries, emit)
                cause = faults.cause_of(error, self.secrets)
            else:
                return self._noting_images(response, request.messages, known, refused, emit)
            retries += 1
            emit(ReplyDiscarded())
            retry = f"Retry {retries} of {self.limits.max_retries}"
            emit(Status(f"{cause}. {retry}", deadline=time.monotonic() + pause))
            await anyio.sleep(pause)

    def _pause_or_raise(self, error: Exception, retries: int, emit: Emit) -> float:
        cause = faults.cause_of(error, self.secrets)
        if faults.is_overflow(error):
            emit(ReplyDiscarded())  # The caller may make room and ask again.
            reset = advice(cell="%truffle reset", script="reset()")
            raise faults.Overflow(
                f"The request is too long for {self.name} ({cause}). "
                f"Shorten the prompt, or start afresh with {reset}."
            ) from None
        asked: float | None = getattr(error, "retry_after", None)
        too_long = asked is not None and asked > _LONGEST_WAIT
        if too_long or retries >= self.limits.max_retries or not faults.is_transient(error):
            wait = f" It asks for a wait of {duration(asked)}." if asked and too_long else ""
            way_out = faults.way_out(error, self.name, self.address)
            raise TruffleError(f"{self.name} failed: {cause}.{wait} {way_out}") from None
        backoff = min(_FIRST_WAIT * 2.0 ** min(retries, 10), _LONGEST_WAIT)
        # A generator of its own, so as not to move the user's seeded one.
        return backoff * random.Random().uniform(0.75, 1) if asked is None else asked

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
        if refused != known or any(vision.is_among(image, refused) for image in newest):
            what = "takes no images" if vision.EVERY_IMAGE in refused else "refused an image"
            emit(Notice(f"The model {what}, so it answered without seeing it."))
        return vision.noting(response, self.name, refused)

    async def _stream(self, request: Request, emit: Emit) -> m.ModelResponse:
        parameters = ModelRequestParameters(
            function_tools=list(request.tools),
            instruction_parts=[m.InstructionPart(content=request.instructions)],
        )
        # The direct API leaves this out. Mistral, for one, takes only call ids of its own form.
        messages = self.model.prepare_messages(list(request.messages), parameters)
        calls = CallTracker()
        with anyio.move_on_after(self.limits.stall_timeout) as stall:
            async with model_request_stream(
                self.model,
                messages,
                model_settings=cast(ModelSettings, self.settings),
                model_request_parameters=parameters,
            ) as stream:
                async for event in stream:
                    stall.deadline = anyio.current_time() + self.limits.stall_timeout
                    calls.follow(event)
                    _relay(event, emit)
        if stall.cancelled_caught:
            raise faults.BrokenStream(
                f"Nothing came for {self.limits.stall_timeout:g} s ({setting('stall_timeout')})"
            )
        response = stream.get()
        if self._was_cut(response):
            raise faults.BrokenStream(faults.CUT_SHORT)
        return calls.parted(response)

    def _was_cut(self, response: m.ModelResponse) -> bool:
        reason = response.finish_reason
        if reason == "stop" and response.provider_name in self.must_say_why_it_ended:
            return "finish_reason" not in (response.provider_details or {})
        return reason == "error" or (reason is None and response.state != "complete")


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
