"""Keeps what is in a server's `env` and `headers` out of what the server says back."""

import re
from urllib.parse import parse_qsl, urlsplit

from truffle_magic.core.text import one_line
from truffle_magic.secrets.masking import Secrets
from truffle_magic.tools.mcp.setting import Address, Program

_SHORT = 8
_LONGEST_FAULT = 300


def secrets_of(address: Address) -> Secrets:
    """For results. Only keys are masked there, since the model needs a folder named in `env`."""
    if isinstance(address, Program):
        return Secrets.from_environment(address.env)
    named = {name.replace("-", "_"): value for name, value in address.headers.items()}
    for name, value in address.headers.items():
        if name.lower() in ("authorization", "cookie"):
            named[f"{name.upper()}_TOKEN"] = value.rpartition(" ")[2]
    return Secrets.from_environment(named)


def quoted(text: str, address: Address) -> str:
    """For faults: a server's or a library's words on one line, with every value masked."""
    names = {piece: name for name, value in _values(address) for piece in _pieces(name, value)}
    names.pop("", None)
    # A short value, such as 1, is masked only as a word of its own.
    patterns = [
        re.escape(piece) if len(piece) >= _SHORT else rf"(?<![\w.]){re.escape(piece)}(?!\.?\w)"
        for piece in sorted(names, key=len, reverse=True)
    ]
    if patterns:
        text = re.sub("|".join(patterns), lambda match: _mask(names[match[0]]), text)
    return one_line(secrets_of(address).mask(text), _LONGEST_FAULT).rstrip(".")


def _values(address: Address) -> list[tuple[str, str]]:
    if isinstance(address, Program):
        return list(address.env.items())
    url = urlsplit(address.url)
    return [*address.headers.items(), *parse_qsl(url.query), ("password", url.password or "")]


def _pieces(name: str, value: str) -> list[str]:
    credentials = value.split()[-1:] if name.lower().endswith("authorization") else []
    return [value, repr(value)[1:-1], *map(str.strip, value.splitlines()), *credentials]


def _mask(name: str) -> str:
    return "[masked:{}]".format(re.sub(r"\W", "_", name))
