"""Text as it will be sent: valid, without keys, and measured in bytes."""

import re

from truffle_magic.core.limits import Limits
from truffle_magic.core.text import TRUNCATED, clean, head, shorten, tail, with_notes
from truffle_magic.secrets.masking import Secrets

_SECRET_NAME = r"(?:api_?key|_key|token|secret|password)"
# A key that is typed into a cell need not be in the environment. The digit spares column names.
_TYPED_SECRET = re.compile(
    rf"""(?ix) ({_SECRET_NAME}
        (?: (?: ["'\]]{{0,2}} \s? [=:] | :\ str\ of\ [\d,]+\ characters\ = ) \s? ["'] | = ))
    (?= [\w/+=-]{{0,200}} \d ) [\w/+=-]{{20}} [\w./+=-]*"""
)


def size(text: str) -> int:
    return len(text.encode())


def excerpt(text: str, secrets: Secrets, max_bytes: int) -> str:
    """A longer text keeps its two ends."""
    text = secrets.mask(clean(shorten(text, 2 * max_bytes)))
    text = _TYPED_SECRET.sub(r"\1[masked:literal]", text)
    if size(text) <= max_bytes:
        return text
    room = max((max_bytes - len(TRUNCATED) - 2) // 2, 1)
    half = Limits(max_result_lines=room, max_result_bytes=room)
    return with_notes(head(text, half), TRUNCATED, tail(text, half))
