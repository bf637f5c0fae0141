"""A limit on how deep JSON may nest, so that no code which walks it runs out of stack."""

import json
from typing import Any, NoReturn

MAX_DEPTH = 64  # Far below where pydantic and the providers stop reading JSON.


class TooDeep(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"nested too deeply: the limit is {limit} levels")


def check_depth(value: object, limit: int = MAX_DEPTH) -> None:
    level = [value]
    for _ in range(limit + 1):
        holders = (each for each in level if isinstance(each, dict | list))
        level = [v for each in holders for v in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return
    raise TooDeep(limit)


def load_json(text: str, limit: int = MAX_DEPTH, **options: Any) -> Any:
    try:
        value = json.loads(text, **options)
    except RecursionError:
        raise TooDeep(limit) from None
    if text.count("[") + text.count("{") > limit:
        check_depth(value, limit)
    return value


def decode_json(text: str) -> Any:
    """Strict about values, since they are sent back, but not about raw newlines in strings."""
    return load_json(text, strict=False, parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
