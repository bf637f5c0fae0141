"""Opens the chosen model for the length of one turn."""

import pkgutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.usage import RequestUsage

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.models import servers
from truffle_magic.models.defaults import Extras, is_a, not_storing
from truffle_magic.models.providers import build_model, server_of, without_credentials
from truffle_magic.models.servers import Server
from truffle_magic.models.streaming import ModelReplier
from truffle_magic.models.usage import Usage, unenforceable
from truffle_magic.models.window import Facts, Window
from truffle_magic.secrets.masking import Secrets


@dataclass(frozen=True)
class ModelChoice:
    model: object
    """``provider:name``, or a pydantic-ai model."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    context_window: int | None = None
    allowed_endpoints: Sequence[str] | None = None
    provider_options: Mapping[str, Any] = field(default_factory=dict)
    server: Server | None = None
    """Where the caller knows who answers."""
    name: str = ""
    """What messages call the model, if not what `model` does."""
    learnt: dict[object, Facts] = field(default_factory=dict)
    """Filled here, and kept by the caller so that the next turn need not find it out again."""


@asynccontextmanager
async def connect(choice: ModelChoice, limits: Limits) -> AsyncIterator[ModelReplier]:
    replier, client = await off_loop(lambda: _prepare(choice, limits))
    try:
        # A model's own connections belong to one event loop, and the next turn may have another.
        async with replier.model:
            yield replier
    finally:
        if client is not None:
            with anyio.CancelScope(shield=True):
                await client.aclose()


def _prepare(choice: ModelChoice, limits: Limits) -> tuple[ModelReplier, httpx2.AsyncClient | None]:
    if isinstance(choice.model, str):
        name = choice.model
        model, client = build_model(name, choice.provider_options)
    elif isinstance(choice.model, Model):
        model, client, name = choice.model, None, choice.model.model_name
    else:
        raise TruffleError(
            f"The model is a {type(choice.model).__name__}. "
            "Give provider:name, or a pydantic-ai model object."
        )
    members = _members(model)
    for member in members:
        if choice.allowed_endpoints is not None:
            _check_endpoint(_address(member), choice.allowed_endpoints)
        _check_limits(member, limits)
        if hook := servers.of_kind(member.system).client_hook:
            pkgutil.resolve_name(hook)(getattr(member, "client", None))
    sdks = [getattr(member, "client", None) for member in members]
    for sdk in sdks:
        _import_lazy_parts(sdk)
    settings = {"cache": True, **(model.settings or {}), **choice.settings}
    given = {name for each in (model, *members) for name in each.settings or {}}
    given |= choice.settings.keys()
    settings |= not_storing(members, given)
    if all(hasattr(sdk, "max_retries") for sdk in sdks):
        settings["max_retries"] = 0  # The SDKs retry unseen. We do it in view, open to a stop.
    # A key that was passed in is not in the environment, but an error may still echo it.
    keys = "\n".join(str(getattr(sdk, "api_key", "")) for sdk in sdks)
    secrets = Secrets.from_environment({"THE_MODELS_KEY": keys})
    name, server = choice.name or name, choice.server or server_of(model.system, model.base_url)
    facts = choice.learnt.setdefault((_address(model), name, hash(keys)), Facts())
    replier = ModelReplier(
        model,
        name,
        limits,
        settings,
        Extras.of(members, given, _may_think(members, settings)),
        Window(model, name, server, facts, choice.context_window, limits.stall_timeout),
        facts,
        _address(model),
        secrets,
        must_say_why_it_ended={member.system for member in members if _hides_a_cut(member)},
        images_follow_results=all(map(_takes_images_only_from_the_user, members)),
        schema_transformers=[t for m in members if (t := m.profile.get("json_schema_transformer"))],
    )
    return replier, client


def _members(model: Model) -> list[Model]:
    """The models that a request to this one may reach."""
    if isinstance(model, FallbackModel):
        return [member for candidate in model.models for member in _members(candidate)]
    return _members(model.wrapped) if isinstance(model, WrapperModel) else [model]


def _may_think(members: list[Model], settings: Mapping[str, object]) -> bool:
    merged = ({**(member.settings or {}), **settings} for member in members)
    return all(each.get("thinking") is not False for each in merged)


def _hides_a_cut(model: Model) -> bool:
    """pydantic-ai takes a Chat Completions stream that just ends as complete, unless told."""
    if hasattr(getattr(model, "client", None), "responses"):
        return "openai_chat_streaming_requires_finish_reason" not in model.profile
    return servers.of_kind(model.system).hides_a_cut


def _takes_images_only_from_the_user(model: Model) -> bool:
    return is_a(model, "OpenAIChatModel") and model.profile.get("supports_image_input") is not False


def _address(model: Model) -> str:
    return without_credentials(model.base_url) if model.base_url else model.system


def _check_endpoint(address: str, allowed: Sequence[str]) -> None:
    for entry in allowed:
        with suppress(httpx2.InvalidURL):
            if f"{address}/".startswith(f"{without_credentials(entry)}/"):
                return
    whose = advice(cell="this installation's", script="Agent's")
    raise TruffleError(
        f"{address} is not among {whose} allowed_endpoints. "
        f"Choose a model at one of those URLs: {list(allowed)}."
    )


def _check_limits(model: Model, limits: Limits) -> None:
    """Also loads the table of prices, which is slow, while we are off the loop."""
    sample = ModelResponse(
        [],
        usage=RequestUsage(input_tokens=1),
        model_name=model.model_name,
        provider_name=model.system,
        provider_url=model.base_url,
    )
    if reason := unenforceable(Usage.of(sample), limits):
        raise reason


def _import_lazy_parts(sdk: object) -> None:
    """The SDKs import these at first use, which would block the event loop."""
    for resource in ("chat", "responses") if hasattr(sdk, "chat") else ("beta",):
        for part in ("completions", "messages"):
            getattr(getattr(sdk, resource, None), part, None)
