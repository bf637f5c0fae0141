"""Keeps keys and passwords out of what is shown, sent and recorded."""

import functools
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, Self

from truffle_magic.secrets.credentials import LONG, may_hold_one, passwords_in, secrets_in
from truffle_magic.secrets.files import SecretFiles
from truffle_magic.secrets.formats import PRIVATE_KEY
from truffle_magic.secrets.shapes import private_keys_in, tokens_in

MASK = re.compile(r"\[masked:\w+\]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")
_ENCODED = re.compile(r"[\w+/=\n-]{256,}")
_FIELD_OF_A_FORMAT = re.compile(
    r"(?:.*_)?(?:kind|type|id|name|outcome|timestamp|reason|state|signature)"
    r"|truffle|turn|parent|cell|call|agent|cut_by|metadata|sha256"
)
_MIN_ANYWHERE = 8
_MIN_UNFINISHED = 4
_MIN_VARIETY = 5

_Span = tuple[int, int, str]


class Learnt:
    """Secrets that are in no variable, or may be in none later."""

    def __init__(self) -> None:
        self.entered: list[_Secret] = []
        self.from_files: dict[tuple[str, str], list[_Secret]] = {}
        self.files = SecretFiles(self._learn_from_file)

    def _learn_from_file(self, name: str, value: str) -> None:
        if (name, value) not in self.from_files:
            label = re.sub(r"\W", "_", name)
            # A key has dozens of lines, and a search for the parts of each would be slow.
            whole_only = name == PRIVATE_KEY
            forms = _forms_of(value)
            self.from_files[name, value] = [_Secret(form, label, whole_only) for form in forms]


learnt = Learnt()
"""It outlasts the extension, since the variables, outputs and jobs that may hold one do."""


def remember(name: str, value: str) -> None:
    """A key that the user entered is masked for as long as the process lives, however short."""
    learnt.entered.extend(_Secret(form, name) for form in _forms_of(value))


class Secrets:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], list[_Secret]] = {}
        self._must_look = False

    @classmethod
    def from_environment(cls, extra: Mapping[str, str] | None = None) -> Self:
        """It follows the environment and the usual files, since a tool may change both."""
        secrets = cls()
        secrets._learn(extra or {})
        secrets._follow_environment()
        secrets.expect_changes()
        return secrets

    def expect_changes(self) -> None:
        """Code has run, so look at the files before the next finished text, however soon."""
        self._must_look = True

    def mask(self, text: str, *, unfinished: bool = False) -> str:
        """Mask each secret, each long part of one that a size limit cut, and any password.

        In `unfinished` text, a secret's start at the very end is masked too: the rest may follow.
        """
        if not text:
            return text
        return self._search(unfinished).mask(text)

    def mask_json(self, value: Any, *, unfinished: bool = False) -> Any:
        """A password may be a word such as ``text``, so a format's own words are spared."""
        everything = self._search(unfinished)
        long_ones = everything.of_long_ones()

        def masked(item: Any, search: _Search) -> Any:
            if isinstance(item, str):
                return search.mask(item)
            if isinstance(item, dict):
                return {
                    long_ones.mask(key): masked(
                        each, long_ones if _FIELD_OF_A_FORMAT.fullmatch(key) else everything
                    )
                    for key, each in item.items()
                }
            return [masked(each, search) for each in item] if isinstance(item, list) else item

        return masked(value, everything)

    def _search(self, unfinished: bool) -> "_Search":
        self._follow_environment()
        if self._must_look and not unfinished:
            self._must_look = False
            learnt.files.look()
        else:
            learnt.files.glance()
        variables = [*learnt.entered, *chain.from_iterable(self._known.values())]
        from_files = list(chain.from_iterable(learnt.from_files.copy().values()))
        return _Search(variables, from_files, unfinished)

    def _follow_environment(self) -> None:
        # Decoding every name would be most of what masking costs.
        if sys.platform == "win32":
            names = tuple(os.environ)
        else:
            names = tuple(os.environb)
        self._learn({name: os.environ.get(name, "") for name in _telling(names)})

    def _learn(self, variables: Mapping[str, str]) -> None:
        for name in filter(may_hold_one, variables):
            if (name, value := variables.get(name, "")) not in self._known:
                forms = [form for each in secrets_in(name, value) for form in _forms_of(each)]
                found = [_Secret(form, re.sub(r"\W", "_", name)) for form in forms]
                # A new dictionary, since another thread may be reading this one.
                self._known = {**self._known, (name, value): found}


class _Search:
    def __init__(
        self, variables: list["_Secret"], from_files: list["_Secret"], unfinished: bool
    ) -> None:
        self._variables, self._from_files, self._unfinished = variables, from_files, unfinished

    def of_long_ones(self) -> "_Search":
        variables = [each for each in self._variables if each.is_long]
        from_files = [each for each in self._from_files if each.is_long]
        return _Search(variables, from_files, self._unfinished)

    def mask(self, text: str) -> str:
        # Colour codes can sit inside a secret, as they do around a match of grep.
        if "\x1b" in text and self._spans(_COLOUR.sub("", text), self._unfinished):
            *lines, last = text.split("\n")
            plain = [self._plain_if_secret(line, False) for line in lines]
            text = "\n".join([*plain, self._plain_if_secret(last, self._unfinished)])
        pieces, done = [], 0
        for start, end, name in self._spans(text, self._unfinished):
            if start >= done:
                pieces += [text[done:start], f"[masked:{name}]"]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _spans(self, text: str, unfinished: bool) -> list[_Span]:
        spans = [span for secret in self._variables for span in secret.spans_in(text, unfinished)]
        spans += [(*at, "password") for at in passwords_in(text, unfinished=unfinished)]
        # Of equal spans the first gives the name. Recordings hash that, so this order must stay.
        spans.sort()
        spans += sorted(
            span for secret in self._from_files for span in secret.spans_in(text, unfinished)
        )
        if len(text) >= _MIN_ANYWHERE:
            spans += [(*at, PRIVATE_KEY) for at in private_keys_in(text)]
            spans += [(*at, "token") for at in tokens_in(text, unfinished=unfinished)]
        return sorted(spans, key=lambda span: (span[0], -span[1]))

    def _plain_if_secret(self, line: str, unfinished: bool) -> str:
        plain = _COLOUR.sub("", line)
        return plain if plain != line and self._spans(plain, unfinished) else line


class _Secret:
    def __init__(self, value: str, name: str, whole_only: bool = False) -> None:
        self._value, self._name = value, name
        self.is_long = len(value) >= LONG
        # HF_TOKEN_PATH starts like every other path in the home folder.
        self._whole_only = (
            whole_only or bool(re.fullmatch(r"\w+://[^@?]*", value)) or _is_path(value)
        )
        self._probes = [(0, value)] if len(value) >= _MIN_ANYWHERE else []
        if not self._whole_only:
            self._probes += _parts_of(value)

    def spans_in(self, text: str, unfinished: bool) -> Iterator[_Span]:
        value = self._value
        if len(value) < _MIN_ANYWHERE:
            yield from self._as_a_word(text)
        for offset, probe in self._probes:
            end = 0
            while (found := text.find(probe, end)) >= 0:
                before = text[max(0, found - offset) : found]
                start = found - _shared_length(before[::-1], value[:offset][::-1])
                end = found + _shared_length(text[found : found + len(value)], value[offset:])
                yield start, end, self._name
        if unfinished and not self._whole_only:
            for size in range(_MIN_UNFINISHED, min(LONG, len(value))):
                if text.endswith(value[:size]):
                    yield len(text) - size, len(text), self._name

    def _as_a_word(self, text: str) -> Iterator[_Span]:
        """So short a value is part of many a word, mask or encoded image by chance."""
        if self._value in text and not _ENCODED.fullmatch(text):
            word = rf"(?:(?<![^\W_])|(?<=\\[nt]))({re.escape(self._value)})(?![^\W_])"
            for found in re.finditer(f"{MASK.pattern}|{word}", text):
                if found[1]:
                    yield *found.span(), self._name


@functools.lru_cache(maxsize=1)
def _telling(names: tuple[str | bytes, ...]) -> list[str]:
    return list(filter(may_hold_one, map(os.fsdecode, names)))


def _forms_of(value: str) -> list[str]:
    """Line by line, since tools number lines and print single ones, and as code prints it."""
    lines = [line for line in map(str.strip, value.splitlines()) if len(line) >= LONG]
    forms = []
    for line in [value, *lines]:
        quoted = json.dumps(line)[1:-1]  # As a file may hold it, whose text is then printed.
        as_bytes = repr(line.encode(errors="replace"))[2:-1]
        forms += [line, repr(line)[1:-1], quoted, repr(quoted)[1:-1], as_bytes]
        if not line.isascii():  # A wrong decoding garbles only the rest.
            forms += re.findall(rf"[!-~]{{{_MIN_ANYWHERE},}}", line)
    return list(dict.fromkeys(forms))


def _parts_of(value: str) -> Iterator[tuple[int, str]]:
    """Those that would not turn up by chance, with their offsets: both ends, and random runs."""
    last = len(value) - LONG
    for offset in [*range(0, last, LONG), last] if last > 0 and "\n" not in value else []:
        part = value[offset : offset + LONG]
        if len(set(part)) >= _MIN_VARIETY and (
            offset in (0, last) or re.fullmatch(r"[\w+/=-]+", part)
        ):
            yield offset, part


def _is_path(value: str) -> bool:
    return os.path.isabs(value) and os.path.isdir(os.sep.join(value.split(os.sep)[:2]))


def _shared_length(one: str, other: str) -> int:
    differences = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
