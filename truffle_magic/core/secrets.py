"""Keeps the keys in the environment out of what is shown, sent and recorded."""

import functools
import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Self

MASK = re.compile(r"\[masked:\w+\]")
_SECRET_NAME = re.compile(r"(?<![^\W_])(?:KEY|TOKEN|SECRET|PASSWORD)(?![^\W_])", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
_MIN_LENGTH = 16
_MIN_UNFINISHED = 4
_MIN_VARIETY = 5

_Span = tuple[int, int, str]


class Secrets:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], list[_Secret]] = {}

    @classmethod
    def from_environment(cls, extra: Mapping[str, str] | None = None) -> Self:
        """It follows the environment, since a tool may load a ``.env`` file and then print it."""
        secrets = cls()
        secrets._learn(extra or {})
        secrets._learn(os.environ)
        return secrets

    def mask(self, text: str, *, unfinished: bool = False) -> str:
        """Mask each secret, and each long part of one that a size limit cut.

        In `unfinished` text, a secret's start at the very end is masked too: the rest may follow.
        """
        if len(text) < (_MIN_UNFINISHED if unfinished else _MIN_LENGTH):
            return text
        self._learn(os.environ)
        # Colour codes can sit inside a secret, as they do around a match of grep.
        if "\x1b" in text and self._spans(_COLOUR.sub("", text), unfinished):
            *lines, last = text.split("\n")
            plain = [self._plain_if_secret(line, False) for line in lines]
            text = "\n".join([*plain, self._plain_if_secret(last, unfinished)])
        pieces, done = [], 0
        for start, end, name in self._spans(text, unfinished):
            if start >= done:
                pieces += [text[done:start], f"[masked:{name}]"]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _learn(self, variables: Mapping[str, str]) -> None:
        for name in filter(_names_a_secret, variables):
            if (name, value := variables.get(name, "")) not in self._known:
                found = [_Secret(form, re.sub(r"\W", "_", name)) for form in _forms_of(value)]
                # A new dictionary, since another thread may be reading this one.
                self._known = {**self._known, (name, value): found}

    def _spans(self, text: str, unfinished: bool) -> list[_Span]:
        secrets = (secret for forms in self._known.values() for secret in forms)
        spans = (span for secret in secrets for span in secret.spans_in(text, unfinished))
        return sorted(spans, key=lambda span: (span[0], -span[1], span[2]))

    def _plain_if_secret(self, line: str, unfinished: bool) -> str:
        plain = _COLOUR.sub("", line)
        return plain if plain != line and self._spans(plain, unfinished) else line


class _Secret:
    def __init__(self, value: str, name: str) -> None:
        self._value, self._name = value, name
        # HF_TOKEN_PATH starts like every other path in the home folder.
        self._whole_only = bool(re.fullmatch(r"\w+://[^@?]*", value)) or _is_path(value)
        self._probes = [(0, value), *([] if self._whole_only else _parts_of(value))]

    def spans_in(self, text: str, unfinished: bool) -> Iterator[_Span]:
        value = self._value
        for offset, probe in self._probes:
            end = 0
            while (found := text.find(probe, end)) >= 0:
                before = text[max(0, found - offset) : found]
                start = found - _shared_length(before[::-1], value[:offset][::-1])
                end = found + _shared_length(text[found : found + len(value)], value[offset:])
                yield start, end, self._name
        if unfinished and not self._whole_only:
            for size in range(_MIN_UNFINISHED, _MIN_LENGTH):
                if text.endswith(value[:size]):
                    yield len(text) - size, len(text), self._name


@functools.cache
def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _forms_of(value: str) -> list[str]:
    """Line by line, since tools number lines and print single ones, and as code prints it."""
    lines = [line.strip() for line in [value, *value.splitlines()]]
    forms = [
        form
        for line in lines
        if len(line) >= _MIN_LENGTH
        for form in (line, repr(line)[1:-1], json.dumps(line)[1:-1])
    ]
    return list(dict.fromkeys(forms))


def _parts_of(value: str) -> Iterator[tuple[int, str]]:
    """Those that would not turn up by chance, with their offsets: both ends, and random runs."""
    last = len(value) - _MIN_LENGTH
    for offset in [*range(0, last, _MIN_LENGTH), last] if last and "\n" not in value else []:
        part = value[offset : offset + _MIN_LENGTH]
        if len(set(part)) >= _MIN_VARIETY and (
            offset in (0, last) or re.fullmatch(r"[\w+/=-]+", part)
        ):
            yield offset, part


def _is_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.isdir(os.sep.join(value.split(os.sep)[:2]))


def _shared_length(one: str, other: str) -> int:
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
