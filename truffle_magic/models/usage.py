"""What a run has spent, and whether it may go on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.limits import Limits
from truffle_magic.core.text import plural

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelResponse


@dataclass(frozen=True)
class Usage:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """In US dollars. None if a price is unknown."""
    incomplete: bool = False
    """A request was stopped or went unmeasured, so the true figures are higher."""
    retries: int = 0
    """The tries of those requests after their first."""

    @classmethod
    def of(cls, response: ModelResponse) -> Usage:
        try:
            cost = float(response.cost().total_price)
        except (LookupError, ValueError):
            cost = None
        used = response.usage
        return cls(1, used.input_tokens, used.output_tokens, cost, bool(used.unmeasured_requests))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.incomplete or other.incomplete,
            self.retries + other.retries,
        )

    def __str__(self) -> str:
        unknown = self.cost is None or (self.incomplete and not self.cost)
        cost = "cost unknown" if unknown else f"${self.cost:.4f}"
        if self.incomplete:
            cost += " (incomplete)"
        tries = plural(self.requests, "request")
        if self.retries:
            tries += f" and {self.retries} {'retry' if self.retries == 1 else 'retries'}"
        return f"{tries} · {self.input_tokens:,} tokens in, {self.output_tokens:,} out · {cost}"


def limit_reached(name: str, value: float) -> TruffleError:
    means = advice(
        cell=f"--{name.replace('_', '-')} or %config Truffle.{name}", script=f"Agent({name}=...)"
    )
    return TruffleError(
        f"Stopped at the limit {name} = {value:,.10g}. Send another prompt to go on, "
        f"or raise it with {means}."
    )


def overspent(usage: Usage, limits: Limits) -> TruffleError | None:
    """Why no further tool or request may run, if that is so."""
    if limits.max_tokens is not None and usage.tokens >= limits.max_tokens:
        return limit_reached("max_tokens", limits.max_tokens)
    if limits.max_cost is not None and (usage.cost or 0) >= limits.max_cost:
        return limit_reached("max_cost", limits.max_cost)
    return None


def unenforceable(reply: Usage, limits: Limits) -> TruffleError | None:
    """Why a limit cannot be held to after this reply, if that is so."""
    if limits.max_cost is not None and reply.cost is None:
        return TruffleError(
            "max_cost cannot be enforced, because the price of this model is unknown. "
            "Use max_tokens instead."
        )
    if limits.max_tokens is not None and reply.incomplete:
        return TruffleError(
            "max_tokens cannot be enforced, because this server reports no usage. "
            "Use max_requests or max_seconds instead."
        )
    return None
