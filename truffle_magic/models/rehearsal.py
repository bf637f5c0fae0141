"""Readies a provider's library. It builds no client, since some look for credentials over HTTP."""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from pydantic_ai.providers import infer_provider_class

_LAZY_PARTS = {
    "openai": ("pydantic_ai.models.openai", "openai.resources.chat", "openai.resources.responses"),
    "anthropic": ("pydantic_ai.models.anthropic", "anthropic.resources.beta"),
}


def import_provider(kind: str) -> None:
    if kind == "local":
        import_module("truffle_magic.models.local.model")
    infer_provider_class("openai" if kind == "local" else kind)
    own = f"pydantic_ai.models.{kind.partition('-')[0]}"
    for module in (
        own,
        *(m for sdk, parts in _LAZY_PARTS.items() if sdk in sys.modules for m in parts),
    ):
        with suppress(ImportError):
            import_module(module)


def steps(kind: str) -> list[Callable[[], object]]:
    return []
