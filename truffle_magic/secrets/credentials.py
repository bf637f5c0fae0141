"""Which values are secret: by a variable's name and value, or by their place in a text."""

import functools
import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote

LONG = 16
"""From this length on, a value does not turn up by chance."""
_MIN_KEY = 8
_SWITCHES = {"0", "1", "yes", "no", "true", "false", "on", "off"}

_PASSWORD_NAME = re.compile(r"(?:PASSWORD|PASSWD|PASSPHRASE|(?:SQL|DB)_PWD)$")
_KEY_NAME = re.compile(
    r"(?:(?:API|ACCESS|SECRET|PRIVATE|MASTER|MODELS)_?KEY|(?:_|^)(?:TOKEN|SECRET)|(?:_|SSH|PG)PASS"
    r"|REDISCLI_AUTH)$"
)
_TELLING_PART = re.compile(
    r"(?<![^\W_])(?:(?P<plain>KEY)|API_?KEY|TOKEN|SECRET|PASSWORD)(?![^\W_])"
)
_CONNECTION_NAME = re.compile(r"UR[LI]|DSN|PROXY|CONN|DATABASE|BROKER|ENDPOINT|(?<![A-Z])DB")

_NO_PLACEHOLDER = r"(?![${<*]|%[s(]|\[masked:)"
_NO_PORT = r"(?!\d+[/?#,;|)\]])"
_USER = r"[^\s/:\"']{0,256}"
_IN_URL = re.compile(
    rf"://(?:{_USER}:{_NO_PLACEHOLDER}{_NO_PORT}([^\s/\"']{{1,256}})@"
    rf"|[^\s/:@\"']{{0,256}}:{_NO_PLACEHOLDER}{_NO_PORT}([^\s/@\"'][^\s@\"']{{0,256}})@"
    rf"|[^\s\"']{{0,256}}?[?&;](?i:password|pwd)={_NO_PLACEHOLDER}([^\s&;\"']{{1,256}}))"
)
_CUT_IN_URL = re.compile(rf"://{_USER}:{_NO_PLACEHOLDER}(?!\d*\Z){_NO_PORT}([^\s/@\"']{{1,256}})\Z")
_ASSIGNED = re.compile(r"(?i)(?:passw(?:or)?d|pwd)(\\?[\"']\]?)? {0,8}[=:] {0,8}")
_NO_END_OF_A_PROMPT = r"(?![),;+\]])"  # As in input("Password: ").
_QUOTED = re.compile(
    rf"\\?([\"']){_NO_PLACEHOLDER}{_NO_END_OF_A_PROMPT}([^\s\"']{{1,256}}?)(?:\\?\1|\Z)"
)
_BARE = re.compile(rf"{_NO_PLACEHOLDER}([^\s;\"'\\]{{1,256}})")
_CONNECTION_SETTING = r"(?i:host|hostaddr|port|dbname|user|server|database|uid|user id)="
_SETTING_BEFORE = re.compile(rf"\b{_CONNECTION_SETTING}[^\s;]*[^\s;,][ ;] ?\Z")
_SETTING_AFTER = re.compile(rf"(?<!,)[ ;] ?{_CONNECTION_SETTING}")
_NAME_OR_PATH = re.compile(r"(?i:pass(?:word|wd)?|pwd):?|[A-Z_]*(?:PASS(?:WORD)?|PWD)|\.+|[~.]*/.*")
_IN_SETTINGS = re.compile(r"(?i)\b(?:password|pwd|accountkey)\s*=\s*([^\s;&]+)")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"(?i)\d{1,8}|(?!.*[^aeiouy]{5})(?=.*[aeiouy])[a-z]{3,24}")

_NAMES_SOMETHING = re.compile(r"_(?:PATH|FILE|DIR|NAME)$")
_LOOSE_NAME = re.compile(r"(?:^|_)(?:PWD?|PASS|PAT|AUTH|SALT|CREDENTIALS?|WEBHOOK(?:_URL)?)$")
_STAND_IN = re.compile(
    r"\$\{.*\}|\$[A-Z_]+|\$\(.*|\{\{.*\}\}|<.*>|(?i:your[-_ ].*|x+|\*+|\.+|none|null|todo"
    r"|change[-_]?me|pass(?:word)?|secret|example|default|dummy|test|dev|admin|root|user|guest"
    r"|postgres|mysql|airflow|x-oauth-basic)"
)


def secrets_in(name: str, value: str) -> list[str]:
    value = value.strip()
    match _kind_of(name):
        case "password":
            is_secret = bool(value) and value.lower() not in _SWITCHES
        case "key":
            is_secret = len(value) >= _MIN_KEY or _mixes_in_digits(value)
        case "telling":
            is_secret = len(value) >= LONG
        case "plain":
            is_secret = len(value) >= LONG and not is_words(value)
        case "connection":
            return _passwords_of_connection(value)
        case None:
            is_secret = False
    return [value] if is_secret else []


def secrets_in_setting(name: str, value: str) -> list[str]:
    """As for a variable, but a file's names are looser, and many of its values only stand in."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()
    value = value.strip()
    if _NAMES_SOMETHING.search(name) or is_stand_in(value):
        return []
    if re.match(r"[\w+]+://", value) and "WEBHOOK" not in name:
        found = _passwords_of_connection(value)
    else:
        found = secrets_in(name, value)
    if not found and _LOOSE_NAME.search(name) and not re.fullmatch(r"[~.]*/.*|.*\.json", value):
        if name.endswith(("PW", "PWD", "PASS")):
            found = secrets_in("PASSWORD", value)
        elif len(value) >= LONG and not is_words(value):
            found = [value]
    return [each for each in found if not is_stand_in(each)]


def is_stand_in(value: str) -> bool:
    """Or a default that everybody knows. To mask ``test`` or ``root`` would only spoil data."""
    return bool(_STAND_IN.fullmatch(value))


def may_hold_one(name: str) -> bool:
    return _kind_of(name) is not None


def passwords_in(text: str, *, unfinished: bool = False) -> Iterator[tuple[int, int]]:
    """Their spans. In `unfinished` text, one may have yet to be followed by its ``@`` or quote."""
    yield from _in_urls(text, unfinished)
    yield from _assigned(text, unfinished)


def _assigned(text: str, unfinished: bool) -> Iterator[tuple[int, int]]:
    """A literal, as in ``password="x"``, or one of several settings: ``user=a password=x``."""
    if not any(sign in text for sign in ("assw", "ASSW", "wd", "WD")):  # Far quicker than a search.
        return
    for name in _ASSIGNED.finditer(text):
        if quoted := _QUOTED.match(text, name.end()):
            is_closed = quoted[0].endswith(quoted[1])
            if (is_closed or unfinished) and not _NAME_OR_PATH.fullmatch(quoted[2]):
                yield quoted.span(2)
        elif (
            name[0].endswith("=")
            and (bare := _BARE.match(text, name.end()))
            and (
                _SETTING_BEFORE.search(text, max(0, name.start() - 300), name.start())
                or _SETTING_AFTER.match(text, bare.end())
            )
        ):
            yield bare.span(1)


def _in_urls(text: str, unfinished: bool) -> Iterator[tuple[int, int]]:
    if "://" not in text:
        return
    for found in _IN_URL.finditer(text):
        yield found.span(found.lastindex or 0)
    if unfinished and (cut := _CUT_IN_URL.search(text, max(0, len(text) - 600))):
        yield cut.span(1)


@functools.cache
def _kind_of(name: str) -> Literal["password", "key", "telling", "plain", "connection"] | None:
    name = name.upper()
    if _PASSWORD_NAME.search(name):
        return "password"
    if _KEY_NAME.search(name):
        return "key"
    if parts := list(_TELLING_PART.finditer(name)):
        return "plain" if all(part["plain"] for part in parts) else "telling"  # PARTITION_KEY.
    return "connection" if _CONNECTION_NAME.search(name) else None


def _passwords_of_connection(value: str) -> list[str]:
    found = [value[start:end] for start, end in _in_urls(value, False)]
    found += _IN_SETTINGS.findall(value)
    # One that the address also shows as its user or its scheme, as in postgres:postgres, is none.
    return [form for each in found if f"/{each}:" not in value for form in (each, unquote(each))]


def _mixes_in_digits(value: str) -> bool:
    return bool(re.search(r"\d", value) and re.search(r"[^\W\d_]", value)) and len(value) >= 4


def is_words(value: str) -> bool:
    """As a column's name or a path is. A random key falls into many pieces that spell nothing."""
    pieces = _PIECE.findall(value)
    spelt = sum(len(piece) for piece in pieces if _WORD.fullmatch(piece))
    runs_together = len(re.findall(r"[^\W\d_]\d|\d[^\W\d_]", value)) > 2
    return not runs_together and spelt >= 0.8 * sum(map(len, pieces))
