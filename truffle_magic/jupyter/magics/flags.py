"""Reads a magic's line. Nothing on it is expanded."""

import argparse
import keyword
import math
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line

HELP = ("-h", "--help")


class Flags(argparse.ArgumentParser):
    """Raises `TruffleError`, which unlike IPython's UsageError leaves an error in the notebook."""

    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(
            prog,
            add_help=False,
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, 2, 30, 88),
            **options,
        )
        self.color = False  # Python 3.14 would colour the help, whose words we rearrange.
        self.takes_value: dict[str, bool] = {}
        self.actions: dict[str | int, argparse.Action] = {}
        """By flag, and for the other words, by position."""

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        action = super().add_argument(*names, **options)
        position = sum(isinstance(key, int) for key in self.actions)
        keys: list[str | int] = [*action.option_strings] or [position]
        self.actions |= dict.fromkeys(keys, action)
        self.takes_value |= dict.fromkeys(action.option_strings, action.nargs != 0)
        return action

    flag = add_argument

    def is_asked_for_help(self, line: str) -> bool:
        """Not by a --help that is part of a prompt."""
        with suppress(TruffleError):
            words, rest = self._leading(line)
            if self.prog != "%%agent":
                words += self._words(rest)
            return any(word in HELP for word in words)
        return False

    def error(self, message: str) -> NoReturn:
        raise TruffleError(f"{self.prog}: {one_line(message)}. Run {self.prog} --help.")

    def read(self, line: str) -> argparse.Namespace:
        flags, extra = self.parse_known_args(self._words(line))
        if extra and extra[0].startswith("-"):
            self.error(f"unrecognized arguments: {extra[0]}")
        if extra:  # Not quoted, since it may be a key.
            self.error("there are more words on this line than it takes")
        return flags

    def read_leading(self, line: str) -> tuple[argparse.Namespace, str]:
        """The flags at the start of `line`, and the rest of it as typed."""
        words, rest = self._leading(line)
        return self.parse_args(words), rest.strip()

    def refuse_misplaced(self, lead: str, body: str) -> None:
        """As text of the prompt, a late --ask or --read-only would guard nothing."""
        for word in [*lead.split(), *body.split(maxsplit=1)[:1]]:
            flag = re.sub("^[–—]-?", "--", word).partition("=")[0]
            if flag.startswith("--") and flag in self.takes_value:
                raise TruffleError(
                    f"{word} would be read as part of the prompt. Put {flag} right after "
                    f"{self.prog}, with no space in any value, or quote it in backticks."
                )

    def _words(self, line: str) -> list[str]:
        words = []
        while line.strip():
            word, line = self._next_word(line)
            words.append(word)
        return words

    def _leading(self, line: str) -> tuple[list[str], str]:
        words: list[str] = []
        while line.lstrip().startswith("-") or (
            line.strip() and words and self.takes_value.get(words[-1])
        ):
            word, line = self._next_word(line)
            words.append(word)
        return words, line

    def _next_word(self, line: str) -> tuple[str, str]:
        lexer = shlex.shlex(line, posix=True)
        # A backslash stays, as in a Windows path. Quotes are the way to keep a space.
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
        try:
            return lexer.get_token() or "", lexer.instream.read()  # type: ignore[call-arg]
        except ValueError:
            self.error("a quotation mark is not closed (write Bob's as \"Bob's\")")


def variable(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name for a Python variable")
    return text


def variables(text: str) -> list[str]:
    return [variable(name) for name in text.replace(",", " ").split() or [text]]


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def number(kind: Callable[[str], float], *, zero: bool = False) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not (0 < value < 1e9 or (zero and value == 0)):
            what = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(
                f"{text!r} is not {what} {'of 0 or more' if zero else 'above 0'}"
            )
        return value

    return convert
