"""Readies a provider's library for its first request, without the user's key or address."""

import sys
from contextlib import suppress
from importlib import import_module

from pydantic_ai.messages import ModelResponse
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.usage import RequestUsage

from truffle_magic.models.providers import build_model
from truffle_magic.models.usage import Usage

_FOR_ANY = ("anyio._backends._asyncio", "genai_prices.data", "httpcore2")
_FOR_SDK = {
    "openai": (
        "pydantic_ai.models.openai",
        "openai.resources.chat.chat",
        "openai.resources.responses.responses",
    ),
    "anthropic": (
        "pydantic_ai.models.anthropic",
        "anthropic.resources.beta",
        "opentelemetry.propagate",
    ),
}


def import_provider(kind: str) -> None:
    """With what its libraries would import at first use. One that has moved is left till then."""
    if kind == "local":
        import_module("truffle_magic.models.local.model")
    with suppress(ValueError):  # A model object of no provider that we know.
        infer_provider_class("openai" if kind == "local" else kind)
    own = f"pydantic_ai.models.{kind.partition('-')[0]}"
    lazy = [part for sdk, parts in _FOR_SDK.items() if sdk in sys.modules for part in parts]
    for module in (own, *lazy, *_FOR_ANY):
        with suppress(ImportError):
            import_module(module)


def build_a_client(kind: str) -> None:
    """It is never used. Not the provider's own, since some look for credentials over HTTP."""
    wire = "anthropic" if kind == "anthropic" else "openai"
    if wire in sys.modules:
        build_model(f"{wire}:none", {"base_url": "http://127.0.0.1:0", "api_key": "none"})


def load_prices() -> None:
    Usage.of(ModelResponse([], usage=RequestUsage(input_tokens=1), model_name="none"))
