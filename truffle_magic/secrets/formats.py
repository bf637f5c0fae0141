"""The secrets in the text of each kind of file, as pairs of a name and a value.

A file is read for what it would give away. So a line counts even if it is commented out, is
overridden further down, or follows one that the file's own program would stop at.

Each parser is imported once a file needs it, so that loading the extension waits for none.
"""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from truffle_magic.secrets.credentials import is_stand_in, secrets_in_setting
from truffle_magic.secrets.shapes import private_keys_in

Pairs = Iterator[tuple[str, str]]
Format = Callable[[str], Pairs]

PRIVATE_KEY = "private_key"
_BEFORE_A_NAME = re.compile(r"^[\s#;]*(?i:(?:export|setx?|declare -x)\s+|\$env:|//\S*:(?=_))?")
_WITH_A_COLON = re.compile(r"""^\s*["']?([\w.-]+)["']?\s*:\s*""")
_QUOTED_PAIR = re.compile(r"""["']([\w.-]+)["']\s*:\s*["']([^"'\n]+)""")
_IN_NETRC = re.compile(r"""(?<!\S)password\s+(?:"((?:\\.|[^"\\\n])*)"|(\S+))""")
_NETRC_REMARK = re.compile(r"(?m)^[ \t]*#(?!.*\b(?:machine|login)\s).*")
_IN_PGPASS = re.compile(r"(?m)^(?:(?:\\.|[^:\\\n])*:){4}(.+)")


def dotenv(text: str) -> Pairs:
    # Not dotenv_values(), which would log each malformed line into the user's cell.
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value and "\n" in binding.value:
            yield from _among([(binding.key, binding.value)])
    yield from _line_by_line(text)


def ini(text: str) -> Pairs:
    import configparser

    parser = configparser.ConfigParser(strict=False, allow_no_value=True, interpolation=None)
    # It raises AttributeError for an indented line after one with no value.
    with suppress(configparser.Error, AttributeError):
        parser.read_string(text)
        for section in parser.values():
            yield from _among(
                (name, value.strip("\"'")) for name, value in section.items() if value
            )
    yield from _line_by_line(text)


def in_json(text: str) -> Pairs:
    return _document(json.loads, text)


def in_toml(text: str) -> Pairs:
    import tomllib

    return _document(tomllib.loads, text)


def in_yaml(text: str) -> Pairs:
    import yaml

    return _document(yaml.safe_load, text)


def netrc(text: str) -> Pairs:
    """The module netrc opens the file itself, and gives nothing after a BOM or one stray word."""
    for quoted, bare in _IN_NETRC.findall(_NETRC_REMARK.sub("", text)):
        yield from _escaped("NETRC_PASSWORD", quoted or bare)


def pgpass(text: str) -> Pairs:
    for password in _IN_PGPASS.findall(text):
        yield from _escaped("PGPASSWORD", password.strip())


def urls(text: str) -> Pairs:
    return _among(("GIT_URL", url) for url in text.split())


def token(name: str) -> Format:
    """A file that holds nothing else."""
    return lambda text: _among((name, word) for word in text.split())


def pem(text: str) -> Pairs:
    """Known line by line, a key is masked even where both of its markers are out of sight."""
    for start, end in set(private_keys_in(text)):
        if end - start >= 16:
            yield PRIVATE_KEY, text[start:end]


def _line_by_line(text: str) -> Pairs:
    """Alone, a line cannot be swallowed by a quote that was left open above it."""
    from dotenv.parser import parse_stream

    for line in text.splitlines():
        line = _BEFORE_A_NAME.sub("", _WITH_A_COLON.sub(r"\1=", line))
        for binding in parse_stream(io.StringIO(line)):
            name, value = binding.key, binding.value
            if binding.error:
                name, _, value = line.partition("=")
                value = re.sub(r"""(?<=.)["'][\s,;].*""", "", value.strip()).strip("\"'")
            if name and value:
                yield from _among([(name.strip(), value)])


def _document(parse: Callable[[str], object], text: str) -> Pairs:
    try:
        items = [("", parse(text))]
    except Exception:  # Each parser has errors of its own, and YAML's constructors add more.
        yield from _line_by_line(text)
        yield from _among(_QUOTED_PAIR.findall(text))
        return
    seen = set()  # YAML's aliases can go round in a circle.
    while items:
        name, item = items.pop()
        if isinstance(item, str):
            yield from _among([(name, item)])
        elif isinstance(item, dict | list) and id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, dict):
                items += [(str(key), each) for key, each in item.items()]
            else:
                items += [(name, each) for each in item]


def _among(settings: Iterable[tuple[str, str]]) -> Pairs:
    for name, value in settings:
        if "PRIVATE KEY" in value:
            yield from pem(value)
        else:
            yield from ((name, secret) for secret in secrets_in_setting(name, value))


def _escaped(name: str, password: str) -> Pairs:
    if password and not is_stand_in(password):
        yield name, password
        yield name, re.sub(r"\\(.)", r"\1", password)
