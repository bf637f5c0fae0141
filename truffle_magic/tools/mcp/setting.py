"""Checks one entry of ``Truffle.mcp_servers``. No message quotes a value, which may be a key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line

_VARIABLE = r"[^=\0]+", r"[^\0]*"
_HEADER = r"[\w!#$%&'*+.^`|~-]+", r"([!-~]+([ \t]+[!-~]+)*)?"
_SHAPES = "Give it a command, with args and env if needed, or a url, with headers if needed."


@dataclass(frozen=True, repr=False)
class Program:
    argv: tuple[str, ...]
    env: Mapping[str, str]


@dataclass(frozen=True, repr=False)
class Endpoint:
    url: str
    headers: Mapping[str, str]


Address = Program | Endpoint


def address_of(name: object, entry: object) -> Address:
    try:
        if not isinstance(name, str) or not name:
            raise TruffleError("has no name. Give each server a string as its key.")
        if not isinstance(entry, Mapping):
            raise TruffleError(f"is not a dict. {_SHAPES}")
        if ("command" in entry) == ("url" in entry):
            problem = "both a command and a url" if "url" in entry else "no command and no url"
            raise TruffleError(f"has {problem}. {_SHAPES}")
        known = ("url", "headers") if "url" in entry else ("command", "args", "env")
        for key in entry:
            if key not in (*known, "type"):  # Other clients need a type, so examples have one.
                raise TruffleError(f"cannot take {one_line(repr(key), 40)}. {_SHAPES}")
        return _endpoint(entry) if "url" in entry else _program(entry)
    except TruffleError as error:
        raise TruffleError(f"Truffle.mcp_servers[{one_line(repr(name), 60)}] {error}") from None


def _program(entry: Mapping[str, object]) -> Program:
    command, args = _word(entry["command"]), entry.get("args", ())
    if not command:
        raise TruffleError("has a bad command. Give one program's name or path, as a string.")
    words = [_word(arg) for arg in args] if isinstance(args, list | tuple) else [None]
    if None in words:
        raise TruffleError("has bad args. Give a list of strings.")
    argv = (os.path.expanduser(command), *map(str, words))
    return Program(argv, _pairs(entry, "env", _VARIABLE, "a string"))


def _endpoint(entry: Mapping[str, object]) -> Endpoint:
    url = _word(entry["url"]) or ""
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise TruffleError("has a bad url. Give one such as http://localhost:8000/mcp.")
    kind = "one line of ASCII with no space at either end"
    return Endpoint(url, _pairs(entry, "headers", _HEADER, kind))


def _pairs(
    entry: Mapping[str, object], key: str, patterns: tuple[str, str], kind: str
) -> dict[str, str]:
    given = entry.get(key, {})
    if not isinstance(given, Mapping):
        raise TruffleError(f"has bad {key}. Give a dict of names and values.")
    pairs = {}
    for name, value in given.items():
        if not isinstance(name, str) or not re.fullmatch(patterns[0], name, re.ASCII):
            raise TruffleError(f"has a bad name in {key}. Give a dict of names and values.")
        if (text := _word(value)) is None or not re.fullmatch(patterns[1], text):
            raise TruffleError(f"has a bad value for {one_line(name, 60)} in {key}. Give {kind}.")
        pairs[name] = text
    return pairs


def _word(value: object) -> str | None:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    return text if isinstance(text, str) and "\0" not in text else None
