"""Picks clicks on our own buttons out of the kernel's incoming messages."""

from collections.abc import Callable, Mapping
from typing import Any

CLICK_HANDLERS: dict[str, Callable[[], object]] = {}
"""By the id of the button's comm."""


def take_click(content: Mapping[str, Any]) -> bool:
    press = CLICK_HANDLERS.get(content["comm_id"])
    if press is None or content["data"].get("content") != {"event": "click"}:
        return False
    press()
    return True
