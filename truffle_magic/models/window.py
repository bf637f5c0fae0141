"""A model's context window, as its server tells it, so that nothing is dropped unseen.

A small request goes out at once, and the server is asked after its reply, when the model is sure to
be loaded. Only a request that might not fit waits for the answer.
"""

import time
from dataclasses import dataclass, field

import anyio
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model

from truffle_magic.core.errors import advice
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.models import tokens
from truffle_magic.models.faults import Overflow, RequestTooLong
from truffle_magic.models.inquiry import Inquiry, Told
from truffle_magic.models.replier import Request
from truffle_magic.models.servers import Server

_FITS_ANYWHERE = 3_000
_SMALL_WINDOW = 16_384
_MOST_ROOM_FOR_A_REPLY = 2_048
_SECONDS_TRUSTED = 60
"""For a server that may have been restarted with a smaller window, and would not say so."""


@dataclass
class Facts:
    """What requests have shown of one model at one server."""

    told: Told | None = None
    told_at: float = 0
    is_final: bool = False
    """Until our own reply, a model may be loaded with another client's window, or not at all."""
    warned_of: int | None = None
    needs_alternating_roles: bool = False
    refuses_extras: bool = False
    stale_thoughts: set[str] = field(default_factory=set)
    """The signatures of the thinking that it no longer takes back."""


class Window:
    def __init__(
        self,
        model: Model,
        name: str,
        server: Server,
        facts: Facts,
        chosen: int | None,
        load_seconds: float,
    ) -> None:
        self._name, self._presumed, self._chosen = name, server, chosen
        self._listed, self._load_seconds = model.context_window, load_seconds
        self._inquiry, self._facts, self._has_asked = None, facts, False
        sdk = getattr(model, "client", None)
        if server.window and sdk is not None and hasattr(sdk, "with_options"):
            self._inquiry = Inquiry(sdk, model.model_name)

    @property
    def server(self) -> Server:
        return told.server if (told := self._facts.told) else self._presumed

    @property
    def tokens(self) -> int | None:
        if self._chosen and self._cut_at:
            return min(self._chosen, self._cut_at)
        return self._chosen or self._told_tokens or self._listed

    @property
    def way_out(self) -> str:
        """How to raise it, as a sentence. Empty if the user cannot."""
        how = self.server.to_raise_window
        return how and f"To raise the window, {how}."

    async def recheck(self) -> None:
        """Before anything is given up for lack of room: the user may have raised it since."""
        if not self._has_asked and (self._facts.told is None or self._told_tokens):
            await self._ask()

    async def admit(self, request: Request, emit: Emit) -> None:
        """Refuses what the server would cut, as other servers do themselves."""
        facts = self._facts
        if not self._inquiry or (facts.is_final and not self._may_change):
            return
        size = tokens.in_request(request)
        if size > _FITS_ANYWHERE and (self._is_stale or not (facts.is_final or self._has_asked)):
            await self._ask()
        elif not self._has_room(size):
            await self.recheck()
        told = facts.told
        if size > _FITS_ANYWHERE and told and told.is_unloaded and not facts.is_final:
            await self._load(self._inquiry, emit)
        if not self._has_room(size):
            raise RequestTooLong(self.too_long(self._comparison(size)))

    async def review(self, request: Request, response: ModelResponse, emit: Emit) -> None:
        """Refuses a reply to a request that turns out to have been cut."""
        facts = self._facts
        if self._inquiry and not facts.is_final:
            await self._ask()
            facts.is_final = True
            if self._cut_at and (size := tokens.in_request(request)) > self._cut_at:
                raise Overflow(self.too_long(self._comparison(size)))
        if not (window := self._told_tokens) or not self.way_out:
            return
        if self._cut_at and response.usage.total_tokens >= window:
            news = f"This reply filled the window of {window:,} tokens, so its start may be lost."
        elif window < _SMALL_WINDOW and facts.warned_of != window:
            news = (
                f"{self.server.name} gives this model a window of only {window:,} tokens, "
                "so the conversation will often be shortened."
            )
        else:
            return
        facts.warned_of = window
        emit(Notice(f"{news} {self.way_out}"))

    def too_long(self, cause: str) -> str:
        reset = advice(cell="%truffle reset", script="reset()")
        return (
            f"The request is too long for {self._name} ({cause}). "
            f"Shorten the prompt, or start afresh with {reset}. {self.way_out}"
        ).rstrip()

    @property
    def _told_tokens(self) -> int | None:
        return told.tokens if (told := self._facts.told) else None

    @property
    def _cut_at(self) -> int | None:
        return (self._told_tokens or self._chosen) if self.server.drops_overflow else None

    @property
    def _may_change(self) -> bool:
        told = self._facts.told
        return told is None or told.is_unanswered or told.server.drops_overflow

    @property
    def _is_stale(self) -> bool:
        patience = _SECONDS_TRUSTED if self._told_tokens else 10 * _SECONDS_TRUSTED
        return time.monotonic() - self._facts.told_at > patience

    def _has_room(self, size: int) -> bool:
        window = self._cut_at
        return not window or size + min(window // 8, _MOST_ROOM_FOR_A_REPLY) <= window

    def _comparison(self, size: int) -> str:
        return (
            f"about {size:,} tokens and a reply, where {self.server.name} "
            f"gives it a window of {self._cut_at:,} and would drop the rest"
        )

    async def _ask(self) -> None:
        if not self._inquiry:
            return
        facts, self._has_asked = self._facts, True
        told = await self._inquiry.ask(self._presumed)
        if told.is_unanswered and facts.told and facts.told.tokens:
            told = facts.told
        facts.told, facts.told_at = told, time.monotonic()
        facts.is_final = not (told.server.drops_overflow or told.is_unanswered)

    async def _load(self, inquiry: Inquiry, emit: Emit) -> None:
        if self.server.loads_at:
            emit(Status(f"Waiting for {self.server.name} to load the model"))
            with anyio.move_on_after(self._load_seconds):
                await inquiry.load(self.server)
            await self._ask()
            emit(Status("Waiting for the model"))
