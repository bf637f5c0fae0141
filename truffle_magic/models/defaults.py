"""The settings that we add where the user has not decided."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model

from truffle_magic.models import servers

_SHORT_CACHE, _LONG_CACHE = timedelta(minutes=5), timedelta(hours=1)


@dataclass(frozen=True)
class Extras:
    """What a request is better with, and can do without if a gateway refuses it."""

    thinking: Mapping[str, object]
    has_long_cache: bool

    @classmethod
    def of(cls, members: Sequence[Model], given: set[str], thinks: bool) -> "Extras":
        thinking: dict[str, object] = {}
        if thinks and given.isdisjoint(servers.DECIDES_ON_THINKING):
            for row in servers.THINKING:
                concerned = [member for member in members if is_a(member, row.model_class)]
                if concerned and all(member.profile.get(row.if_profile) for member in concerned):
                    thinking |= row.settings
        caches = [member.profile.get("supported_cache_retentions", ()) for member in members]
        return cls(thinking, "cache" not in given and all("1h" in each for each in caches))

    def for_request(self, messages: Sequence[ModelMessage]) -> dict[str, object]:
        extras = dict(self.thinking)
        if self.has_long_cache and _has_paused(messages):
            extras["cache"] = "1h"
        return extras


def not_storing(members: Sequence[Model], given: set[str]) -> dict[str, object]:
    added: dict[str, object] = {}
    if given.isdisjoint(servers.ASKS_FOR_STORING):
        for model_class, settings in servers.NOT_STORING.items():
            if any(is_a(member, model_class) for member in members):
                added |= settings
    return added


def is_a(model: Model, model_class: str) -> bool:
    """By name, since importing the class would load its SDK for every model."""
    return any(kind.__name__ == model_class for kind in type(model).__mro__)


def _has_paused(messages: Sequence[ModelMessage]) -> bool:
    """The long cache costs more to write, so it is for conversations that have shown a need."""
    times = [each.timestamp.astimezone(UTC) for each in messages if isinstance(each, ModelResponse)]
    pauses = (later - earlier for earlier, later in pairwise([*times, datetime.now(UTC)]))
    return any(_SHORT_CACHE < pause < _LONG_CACHE for pause in pauses)
