"""Text that is safe to send and small enough to show."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

INTERRUPTED = "[interrupted]"
TRUNCATED = "[output truncated]"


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


def decode_json(text: str) -> Any:
    """Strict about values, since they are sent back, but not about raw newlines in strings."""
    try:
        return json.loads(text, strict=False, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def one_line(text: str, width: int = 500) -> str:
    line = " ".join(clean(text[: 8 * width]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def shorten(text: str, max_chars: int) -> str:
    """Keep both ends of `text`, cut at line ends where there are some."""
    if len(text) <= max_chars:
        return text
    start, end = text[: max_chars // 2], text[len(text) - max_chars // 2 :]
    start = start.rpartition("\n")[0] or start
    end = end.partition("\n")[2] or end
    return f"{start}\n{TRUNCATED}\n{end}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"
