"""Picks one model out of a repository's files."""

import re
from collections import defaultdict
from collections.abc import Iterable

USUAL_QUANTISATION = "Q4_K_M"
_PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_VISION_ADAPTER = "mmproj"


def models_among(paths: Iterable[str]) -> dict[str, list[str]]:
    """Each whole model's files, by its name. A large model comes in numbered parts."""
    groups = defaultdict(list)
    for path in sorted(paths):
        if path.lower().endswith(".gguf") and _VISION_ADAPTER not in path.lower():
            groups[_PART.sub("", path)].append(path)
    return {name: parts for name, parts in groups.items() if len(parts) == _part_count(parts[0])}


def matching(models: dict[str, list[str]], selector: str) -> list[str]:
    """The names that fit a file name or a quantisation. With neither, those of the usual choice."""
    if not selector:
        return matching(models, USUAL_QUANTISATION) or list(models)
    if exact := [name for name, parts in models.items() if selector in (name, parts[0])]:
        return exact
    ending = re.compile(rf"(^|[-._/]){re.escape(selector)}(\.gguf)?$", re.IGNORECASE)
    return list(filter(ending.search, models))


def _part_count(path: str) -> int:
    return int(part[1]) if (part := _PART.search(path)) else 1
