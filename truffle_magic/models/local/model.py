"""Opens ``local:NAME`` for the length of one turn."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import anyio

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import Emit, Notice, Status
from truffle_magic.core.limits import Limits
from truffle_magic.models.local.server import Server, Setup, default_threads, server_program
from truffle_magic.models.local.slot import SLOT
from truffle_magic.models.local.weights import find_weights
from truffle_magic.models.replier import Replier, Request
from truffle_magic.models.servers import LOCAL
from truffle_magic.models.usage import Usage

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse

# Not the model's own window: llama.cpp allocates all of it at once, which can take tens of GB.
DEFAULT_WINDOW = 16_384
# On a CPU, thinking takes minutes for each reply. A template that has no such switch ignores it.
_NO_THINKING = {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}


@asynccontextmanager
async def open_local(
    name: str,
    limits: Limits,
    emit: Emit,
    *,
    threads: int | None,
    gpu: bool,
    idle_seconds: float,
    context_window: int | None = None,
    allowed_endpoints: Sequence[str] | None = None,
    **options: Any,
) -> AsyncIterator[Replier]:
    """`options` are the other fields of `ModelChoice`."""
    if allowed_endpoints is not None and "local" not in allowed_endpoints:
        raise TruffleError(
            "local is not among this installation's allowed_endpoints. "
            f"Choose a model at one of those URLs: {list(allowed_endpoints)}."
        )
    program = server_program()
    weights = await find_weights(name.removeprefix("local:"), emit)
    window, threads = context_window or DEFAULT_WINDOW, threads or default_threads()
    setup = Setup(program, weights, weights.stat().st_mtime, window, threads, gpu)
    async with SLOT.borrow(setup, idle_seconds) as server:
        if (loaded := server.loaded) is None:
            emit(Status(f"Loading {weights.name}"))
            loaded = await server.load()
            if not loaded.calls_tools:
                emit(Notice(f"{weights.name} has no chat template for tools, so it may use none."))
        from truffle_magic.models.connect import ModelChoice, connect

        if not gpu:
            options["settings"] = _NO_THINKING | dict(options.get("settings", {}))
        choice = ModelChoice(
            # A name that no hosted model has: pydantic-ai infers a model's quirks from its name.
            "openai-chat:local",
            context_window=loaded.window,
            provider_options={"base_url": loaded.url, "api_key": server.key},
            server=LOCAL,
            name=name,
            **options,
        )
        async with connect(choice, replace(limits, max_cost=None)) as replier:
            yield LocalReplier(replier, server)


@dataclass(frozen=True)
class LocalReplier:
    """Costs nothing, and does not retry a server that has died."""

    inner: Replier
    server: Server

    @property
    def context_window(self) -> int | None:
        return self.inner.context_window

    async def reply(self, request: Request, emit: Emit) -> ModelResponse:
        ended, loaded = self.server.child.ended, self.server.loaded
        if loaded and not loaded.reads_calls and any(t.name == "python" for t in request.tools):
            from truffle_magic.models.text_calls import with_reminders

            request = replace(request, messages=with_reminders(request.messages))
        if not ended.reached:
            with anyio.CancelScope() as scope, ended.calling_soon(scope.cancel):
                return await self.inner.reply(request, emit)
        raise self.server.failure()

    def usage_of(self, response: ModelResponse) -> Usage:
        return replace(self.inner.usage_of(response), cost=0.0)

    def for_sub_agent(self, call_index: int) -> LocalReplier:
        return replace(self, inner=self.inner.for_sub_agent(call_index))
