"""Asks a provider which models it offers, through the client that a request to one would use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import anyio
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.models import known_model_names

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import MB, Limits
from truffle_magic.core.nesting import load_json
from truffle_magic.core.offload import off_loop
from truffle_magic.core.text import one_line
from truffle_magic.models import faults
from truffle_magic.models.connect import ModelChoice, connect
from truffle_magic.models.ways_in import provider_options
from truffle_magic.secrets.masking import Secrets

_MAX_SECONDS = 20
_MAX_BYTES = 16 * MB
_MAX_MODELS = 5_000
_MAX_NAME = 200


@dataclass(frozen=True)
class Listing:
    names: list[str]
    """Each as ``provider:name``."""
    address: str | None
    """None if the provider cannot be asked, and the names are those that pydantic-ai knows."""


class _NotAList(Exception):
    pass


async def list_models(kind: str, limits: Limits, allowed: Sequence[str] | None) -> Listing:
    seconds = min(_MAX_SECONDS, limits.stall_timeout)
    model = f"{kind}:any"
    choice = ModelChoice(model, allowed_endpoints=allowed, provider_options=provider_options(model))
    with anyio.move_on_after(_MAX_SECONDS) as deadline:
        async with connect(choice, Limits()) as replier:
            address, secrets = replier.address, replier.secrets
            deadline.deadline = anyio.current_time() + seconds
            try:
                found = await _ask(getattr(replier.model, "client", None), allowed is not None)
            except Exception as error:  # Each SDK has errors of its own.
                raise TruffleError(_explained(error, kind, address, secrets)) from None
            if found is None:
                return Listing([n for n in known_model_names() if n.startswith(f"{kind}:")], None)
            usable = {name for name in found if 0 < len(name) <= _MAX_NAME and name.isprintable()}
            names = sorted(usable, key=str.casefold)[:_MAX_MODELS]
            return Listing([f"{kind}:{secrets.mask(name)}" for name in names], address)
    raise TruffleError(f"{kind} did not list its models in {seconds:g} s. Check its address.")


async def _ask(sdk: Any, endpoints_are_limited: bool) -> Iterable[str] | None:
    match type(sdk).__module__.partition(".")[0]:
        case "openai" | "groq":
            return await _from_json(sdk)
        case "anthropic" if hasattr(sdk, "models"):
            return await _from_json(sdk, limit=1_000)
        case "google":
            return await _from_google(sdk)
        case "botocore" if not endpoints_are_limited:  # Its list is on another host.
            return await off_loop(lambda: _from_bedrock(sdk.meta.region_name))
    return None


async def _from_json(sdk: Any, **query: object) -> list[str]:
    """Read here, since the SDK would take a reply of any size, but only of OpenAI's own shape."""
    body = bytearray()
    models = sdk.with_options(max_retries=0).models
    async with models.with_streaming_response.list(**query) as response:
        async for piece in response.iter_bytes():
            body += piece
            if len(body) > _MAX_BYTES:
                raise _NotAList(f"The reply is over {_MAX_BYTES // MB} MB")
    try:
        reply = load_json(body.decode())
    except ValueError:
        raise _NotAList("The reply is not JSON") from None
    match reply:
        case {"data": list(entries)} | list(entries):
            ids = (entry.get("id") for entry in entries if isinstance(entry, dict))
            return [each for each in ids if isinstance(each, str)]
        case {"object": "list"}:  # Ollama's data is null until a model has been pulled.
            return []
    raise _NotAList("The reply is not a list of models")


async def _from_google(sdk: Any) -> list[str]:
    pages = await sdk.aio.models.list(config={"page_size": 1_000})
    return [
        model.name.rpartition("models/")[2]
        for model in pages.page
        if "generateContent" in (model.supported_actions or ["generateContent"])
    ]


def _from_bedrock(region: str) -> list[str]:
    import boto3  # type: ignore[import-not-found, import-untyped, unused-ignore]
    from botocore.config import Config  # type: ignore[import-not-found, import-untyped, unused-ignore]

    config = Config(connect_timeout=10, read_timeout=10, retries={"total_max_attempts": 1})
    aws = boto3.Session().client("bedrock", region, config=config)
    direct = aws.list_foundation_models(byOutputModality="TEXT", byInferenceType="ON_DEMAND")
    profiles = aws.list_inference_profiles(maxResults=1_000)
    return [model["modelId"] for model in direct["modelSummaries"]] + [
        profile["inferenceProfileId"] for profile in profiles["inferenceProfileSummaries"]
    ]


def _explained(error: Exception, kind: str, address: str, secrets: Secrets) -> str:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    way_out = f"Check that a server is at {address}, or name the model without the list."
    if isinstance(status, int):
        body = getattr(error, "body", None) or getattr(error, "message", None)
        cause = faults.cause_of(ModelHTTPError(status, kind, body), secrets)
        if status in (401, 403):
            way_out = f"Check the key, or enter one with %truffle login {kind}."
        elif status == 429 or status >= 500:
            way_out = "Try again later."
    elif isinstance(error.__cause__, Exception):  # The SDKs say only "Connection error."
        cause = faults.cause_of(error.__cause__, secrets)
    else:
        cause = one_line(secrets.mask(str(error)), 300).rstrip(".")
    if kind == "bedrock":
        way_out = "Check that your AWS credentials may list models, or name one without the list."
    return f"{kind} did not list its models. {cause}. {way_out}"
