"""Picks what cannot wait for the running cell out of the kernel's incoming messages."""

from collections.abc import Callable, Mapping
from typing import Any

from truffle_magic.jupyter.views import run_cache

COMM_HANDLERS: dict[str, Callable[[Mapping[str, Any]], bool]] = {}
"""By the id of the widget's comm. Each says whether it has dealt with the message's data."""


def take_message(message: dict[str, Any]) -> bool:
    """True if the kernel is not to get it."""
    if message["msg_type"] == "execute_request":
        run_cache.note_arrival(message)
        return False
    content = message["content"]
    handler = COMM_HANDLERS.get(content["comm_id"])
    return handler is not None and handler(content["data"])
