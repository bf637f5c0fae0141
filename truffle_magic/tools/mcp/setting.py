"""Checks one entry of ``mcp_servers``. No message quotes a value, which may be a key."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import AfterValidator, AnyHttpUrl, BaseModel, BeforeValidator, Field, ValidationError

from truffle_magic.core.errors import TruffleError, setting
from truffle_magic.core.text import one_line

_Word = Annotated[
    str,
    Field(pattern=r"^[^\x00]*$"),
    BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value),
]
_Variable = Annotated[str, Field(pattern=r"^[^=\x00]+$")]
_HeaderName = Annotated[str, Field(pattern=r"^[[:word:]!#$%&'*+.^`|~-]+$")]
_HeaderValue = Annotated[str, Field(pattern=r"^([!-~]+([ \t]+[!-~]+)*)?$")]
_SHAPES = "Give it a command, with args and env if needed, or a url, with headers if needed."
_FAULTS = {
    "command": "has a bad command. Give one program's name or path, as a string.",
    "args": "has bad args. Give a list of strings.",
    "url": "has a bad url. Give one such as http://localhost:8000/mcp.",
}
_VALUES = {"env": "a string", "headers": "one line of ASCII with no space at either end"}


class Program(BaseModel, extra="forbid"):
    to_check: ClassVar = "its command, args and env"
    command: Annotated[_Word, Field(min_length=1)]
    args: Sequence[_Word] = Field((), repr=False)
    env: dict[_Variable, _Word] = Field({}, repr=False)

    @property
    def argv(self) -> tuple[str, ...]:
        return os.path.expanduser(self.command), *self.args


class Endpoint(BaseModel, extra="forbid"):
    to_check: ClassVar = "that it is running, and its url and headers"
    url: Annotated[str, AfterValidator(lambda url: str(AnyHttpUrl(url)))] = Field(repr=False)
    headers: dict[_HeaderName, _HeaderValue] = Field({}, repr=False)


Address = Program | Endpoint


def address_of(name: object, entry: object) -> Address:
    if not isinstance(name, str) or not name:
        fault = "has no name. Give each server a string as its key."
    elif not isinstance(entry, Mapping):
        fault = f"is not a dict. {_SHAPES}"
    elif ("command" in entry) == ("url" in entry):
        problem = "both a command and a url" if "url" in entry else "no command and no url"
        fault = f"has {problem}. {_SHAPES}"
    else:
        # Other clients need a type, so examples have one.
        fields = {key: value for key, value in entry.items() if key != "type"}
        try:
            return (Endpoint if "url" in entry else Program).model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            fault = _fault(first["type"], *map(str, first["loc"]))
    raise TruffleError(f"{setting('mcp_servers')}[{one_line(repr(name), 60)}] {fault}")


def _fault(kind: str, key: str, *inside: str) -> str:
    if kind in ("extra_forbidden", "invalid_key"):
        return f"cannot take {one_line(repr(key), 40)}. {_SHAPES}"
    if key in _FAULTS:
        return _FAULTS[key]
    if len(inside) == 1:
        return f"has a bad value for {one_line(inside[0], 60)} in {key}. Give {_VALUES[key]}."
    return f"has {'a bad name in' if inside else 'bad'} {key}. Give a dict of names and values."
