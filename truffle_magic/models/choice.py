"""From what the user named as the model to something that replies."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.events import Emit, Status
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import slow_import
from truffle_magic.models.replier import Replier
from truffle_magic.models.ways_in import provider_options, signs, ways_in

MODEL_OPTIONS = (
    "model_settings",
    "context_window",
    "allowed_endpoints",
    "local_threads",
    "local_gpu",
    "local_idle_seconds",
)
"""The settings that `open_model` takes as keywords."""


def chosen_model(*candidates: object) -> object:
    """The first that is set, else ``TRUFFLE_MODEL``. A key alone never chooses a provider."""
    for candidate in (*candidates, os.environ.get("TRUFFLE_MODEL", "").strip()):
        if candidate is not None and candidate != "":
            return candidate
    first = next((sign.name for sign in signs()), "PROVIDER:NAME")
    way_out = advice(
        cell=f'Choose one with %config Truffle.model = "{first}".',
        script="Set TRUFFLE_MODEL, or give Agent a model.",
    )
    raise TruffleError(f"No model is set. {way_out}\n{ways_in()}")


def acp_name(model: object) -> str | None:
    """If it names a whole agent, and no model."""
    is_agent = isinstance(model, str) and model.startswith("acp:")
    return str(model).removeprefix("acp:").strip() if is_agent else None


@asynccontextmanager
async def open_model(
    model: object,
    limits: Limits,
    emit: Emit,
    *,
    model_settings: Mapping[str, Any] | None = None,
    local_threads: int | None = None,
    local_gpu: bool = False,
    local_idle_seconds: float = 600,
    **options: Any,
) -> AsyncIterator[Replier]:
    """`options` are the other fields of `ModelChoice`."""
    if acp_name(model) is not None:
        raise TruffleError("An acp: agent works only in %%agent cells. Name a model for this.")
    options["settings"] = model_settings or {}
    if isinstance(model, str) and model.startswith("local:"):
        async with (await _local()).open_local(
            model,
            limits,
            emit,
            threads=local_threads,
            gpu=local_gpu,
            idle_seconds=local_idle_seconds,
            **options,
        ) as local:
            yield local
        return
    emit(Status("Loading the model's library"))
    connecting = await _connecting()
    options["provider_options"] = provider_options(model)
    async with connecting.connect(connecting.ModelChoice(model, **options), limits) as replier:
        yield replier


@slow_import
def _local() -> Any:
    from truffle_magic.models.local import model

    return model


@slow_import
def _connecting() -> Any:
    from truffle_magic.models import connect

    return connect
