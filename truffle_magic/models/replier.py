"""What the loop needs from a model, or from a recording in its place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from truffle_magic.core.events import Emit
from truffle_magic.models.usage import Usage

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.tools import ToolDefinition


@dataclass(frozen=True)
class Request:
    instructions: str
    messages: Sequence[ModelMessage]
    tools: Sequence[ToolDefinition] = ()


class Replier(Protocol):
    """Where replies come from: a model, or a recording."""

    @property
    def context_window(self) -> int | None:
        """In tokens, if known."""

    async def reply(self, request: Request, emit: Emit) -> ModelResponse:
        """Stream one whole reply. Raises `TruffleError` if there is none to be had."""

    def usage_of(self, response: ModelResponse) -> Usage: ...

    def for_sub_agent(self, call_index: int) -> Replier:
        """The replier of the sub-agent started by this call of the latest reply."""


@runtime_checkable
class Served(Protocol):
    """A replier whose window its user can change, by restarting the server."""

    async def recheck_window(self) -> None: ...
