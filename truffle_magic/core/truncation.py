"""Cut text down to what a model may be sent."""

from truffle_magic.core.limits import Limits
from truffle_magic.core.text import TRUNCATED


def head(text: str, limits: Limits) -> str:
    """The longest start of `text` that fits: whole lines, unless the first alone is too long."""
    size = limits.max_result_bytes
    kept = text[:size]
    data = kept.encode(errors="replace")
    kept = kept[: len(data[:size].decode(errors="ignore"))]
    if len(kept) < len(text):
        kept = kept[: kept.rfind("\n") + 1] or kept
    lines = kept.split("\n", limits.max_result_lines)
    if len(lines) > limits.max_result_lines:
        return kept[: len(kept) - len(lines[-1])]
    return kept


def tail(text: str, limits: Limits) -> str:
    """The longest end of `text` that fits: whole lines, unless the last alone is too long."""
    size = limits.max_result_bytes
    kept = text[max(len(text) - size, 0) :]
    data = kept.encode(errors="replace")
    kept = kept[len(kept) - len(data[max(len(data) - size, 0) :].decode(errors="ignore")) :]
    if len(kept) < len(text) and text[-len(kept) - 1] != "\n":
        kept = kept.partition("\n")[2] or kept
    lines = kept.removesuffix("\n").rsplit("\n", limits.max_result_lines)
    if len(lines) > limits.max_result_lines:
        return kept[len(lines[0]) + 1 :]
    return kept


def excerpt(line: str, width: int, around: int = 0) -> str:
    """`width` characters of `line` that include the index `around`, with each cut marked."""
    start = max(min(around - width // 4, len(line) - width), 0)
    return "…" * (start > 0) + line[start : start + width] + "…" * (start + width < len(line))


def with_notes(text: str, *notes: str) -> str:
    """`text`, then each note that is not empty on a line of its own."""
    if not any(notes):
        return text
    return "\n".join(filter(None, (text.removesuffix("\n"), *notes)))


def cut_note(way_out: str) -> str:
    return f"{TRUNCATED} {way_out}"
