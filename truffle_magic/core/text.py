"""Text that is safe to send and small enough to show."""

from collections.abc import Callable
from typing import Any

from truffle_magic.core.limits import Limits

INTERRUPTED = "[interrupted]"
TRUNCATED = "[output truncated]"
_MAX_LISTED = 20


def clean(text: str) -> str:
    """Replace what providers and notebook files reject: NUL and lone surrogates."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\\x00")


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to each string in a JSON value."""
    match value:
        case str():
            return change(value)
        case dict():
            return {change(key): map_strings(change, item) for key, item in value.items()}
        case list():
            return [map_strings(change, item) for item in value]
    return value


def clip(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str, width: int = 500) -> str:
    return clip(" ".join(clean(text[: 8 * width]).split()), width)


def shorten(text: str, max_chars: int) -> str:
    """Keep both ends of `text`, cut at line ends where there are some."""
    if len(text) <= max_chars:
        return text
    start, end = text[: max_chars // 2], text[len(text) - max_chars // 2 :]
    start = start.rpartition("\n")[0] or start
    end = end.partition("\n")[2] or end
    return f"{start}\n{TRUNCATED}\n{end}"


def head(text: str, limits: Limits, *, whole_lines: bool = True) -> str:
    """The longest start of `text` that fits: whole lines, unless the first alone is too long."""
    size = limits.max_result_bytes
    kept = text[:size]
    data = kept.encode(errors="replace")
    kept = kept[: len(data[:size].decode(errors="ignore"))]
    if whole_lines and len(kept) < len(text):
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
        kept = kept.partition("\n")[2] or _past_a_split_colour(text, len(text) - len(kept))
    lines = kept.removesuffix("\n").rsplit("\n", limits.max_result_lines)
    if len(lines) > limits.max_result_lines:
        return kept[len(lines[0]) + 1 :]
    return kept


def _past_a_split_colour(text: str, start: int) -> str:
    if (code := text.rfind("\x1b", max(0, start - 64), start)) >= 0:
        start = max(start, text.find("m", code) + 1)
    return text[start:]


def excerpt(line: str, width: int, around: int = 0) -> str:
    """`width` characters of `line` that include the index `around`, with each cut marked."""
    start = max(min(around - width // 4, len(line) - width), 0)
    before = "…" if start > 0 else ""
    after = "…" if start + width < len(line) else ""
    return before + line[start : start + width] + after


def with_notes(text: str, *notes: str) -> str:
    """`text`, then each note that is not empty on a line of its own."""
    if not any(notes):
        return text
    return "\n".join(filter(None, (text.removesuffix("\n"), *notes)))


def cut_note(way_out: str) -> str:
    return f"{TRUNCATED} {way_out}"


def too_long_note(text: str) -> str:
    return cut_note(f"It had {len(text):,} characters. Ask for less at once.")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str]) -> str:
    shown = ", ".join(one_line(name, 120) for name in names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        return f"{shown} and {plural(len(names) - _MAX_LISTED, 'other')}"
    return shown


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"
