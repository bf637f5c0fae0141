"""Picks what our own widgets send out of the kernel's incoming messages."""

from collections.abc import Callable, Mapping
from typing import Any

COMM_HANDLERS: dict[str, Callable[[Mapping[str, Any]], bool]] = {}
"""By the id of the widget's comm. Each says whether it has dealt with the message's data."""


def take_click(content: Mapping[str, Any]) -> bool:
    handler = COMM_HANDLERS.get(content["comm_id"])
    return handler is not None and handler(content["data"])
