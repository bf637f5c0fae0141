"""Secrets that give themselves away in any text: private keys, and tokens with a known prefix."""

import re
import string
from collections.abc import Iterator

from truffle_magic.secrets.credentials import is_words

_PLAIN, _DASHED = "[A-Za-z0-9]", "[A-Za-z0-9_-]"
# By the start of the prefix: its rest, the characters that follow, and the fewest of those. That
# is often fewer than a whole token has, since a size limit may have cut it.
_PREFIXES = {
    "sk-": [
        ("(?:proj|svcacct|admin|ant|or|lf)-", _DASHED, 20),  # OpenAI, Anthropic, OpenRouter
        ("", _PLAIN, 20),
    ],
    "sk_": [("(?:live|test)_", _PLAIN, 16)],  # Stripe
    "rk_live_": [("", _PLAIN, 16)],
    "gsk_": [("", _PLAIN, 20)],  # Groq
    "xai-": [("", _PLAIN, 32)],
    "pplx-": [("", _PLAIN, 32)],  # Perplexity
    "nvapi-": [("", _DASHED, 32)],  # NVIDIA
    "hf_": [("", _PLAIN, 30)],
    "r8_": [("", _PLAIN, 30)],  # Replicate
    "lsv2_": [("(?:pt|sk)_", _DASHED, 20)],  # LangSmith
    "KGAT_": [("", _PLAIN, 20)],  # Kaggle
    "dapi": [("", "[0-9a-f]", 32)],  # Databricks
    "gh": [("[pousr]_", _PLAIN, 20)],
    "github_pat_": [("", _DASHED, 20)],
    "glpat-": [("", _DASHED, 20)],
    "pypi-": [("AgE", _DASHED, 20)],
    "npm_": [("", _PLAIN, 30)],
    "dckr_pat_": [("", _DASHED, 20)],
    "xox": [("[abeprs]-", _DASHED, 20)],  # Slack
    "AIza": [("", _DASHED, 35)],  # Google
    "ya29.": [("", "[A-Za-z0-9_.-]", 20)],
    "GOCSPX-": [("", _DASHED, 20)],
    # AWS. Without a digit, it may as well be a peptide.
    "AKIA": [("(?=[A-Z]{0,15}[2-7])", "[A-Z2-7]", 16)],
    "ASIA": [("(?=[A-Z]{0,15}[2-7])", "[A-Z2-7]", 16)],
    "eyJ": [(rf"{_DASHED}{{8,512}}\.eyJ", "[A-Za-z0-9_.-]", 20)],  # A JSON Web Token
}
_MIN_UNFINISHED, _MAX_UNFINISHED = 4, 64
_IN_A_TOKEN = string.ascii_letters + string.digits + "_.-"
_AS_FLAGS = bytes(chr(code) in _IN_A_TOKEN for code in range(256))
_LONG_WORD = re.compile(b"\1" * 20 + b"+")
_MIN_VARIETY = 3  # A placeholder repeats one character.
_MAX_AROUND = 24
_RUN = re.compile(r"[\w+/-]*", re.ASCII)
_STARTS_A_WORD = re.compile(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})")

_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----")
_BASE64 = r"(?:[A-Za-z0-9+/]|\\/)"
_NOT_AN_ESCAPE = r"(?!(?<=\\)[nrt])"
_LONG_LINE = re.compile(rf"{_NOT_AN_ESCAPE}{_BASE64}{{24,}}={{0,2}}")
_SHORT_LINE = re.compile(
    rf"{_NOT_AN_ESCAPE}{_BASE64}+={{0,2}}(?=\\+[rn]|[\"', \r]*(?:\n|\Z)|…|\.\.\.)"
)
_START_OF_A_KEY = re.compile(r"M[CHI]|b3Bl|lQ|xc")
_MAX_KEY = 16_000
_MAX_GAP = 200
"""Between two lines of a key: its headers, a line's number, grep's path, or a note of a cut."""


def tokens_in(text: str, *, unfinished: bool = False) -> Iterator[tuple[int, int]]:
    """Their spans. In `unfinished` text, the last one may have only begun."""
    candidates = _long_words(text)
    if unfinished:
        candidates += text[-_MAX_UNFINISHED:]
    for start, forms in _PREFIXES.items():
        if start not in candidates:
            continue
        for rest, character, fewest in forms:
            body = f"({character}{{{fewest},}})"
            if unfinished:
                body = rf"(?:{body}|{character}{{{_MIN_UNFINISHED},}}\Z)"
            for found in re.finditer(f"{re.escape(start)}{rest}{body}", text):
                if _stands_alone(text, *found.span()) and (not found[1] or _is_random(found[1])):
                    yield found.span()


def private_keys_in(text: str) -> Iterator[tuple[int, int]]:
    """The span of each line, so that line numbers stay true. One of the two markers is enough."""
    if "PRIVATE KEY" not in text:
        return
    for marker in _MARKER.finditer(text):
        if marker[1] == "BEGIN":
            yield from _lines_after(text, marker.end())
        else:
            yield from _lines_before(text, marker.start())


def _lines_after(text: str, start: int) -> Iterator[tuple[int, int]]:
    end = text.find("-----", start, start + _MAX_KEY)
    if end < 0:
        end = start + _MAX_KEY
    done = start
    for line in _long_lines(text, start, end):
        if line.start() - done > _MAX_GAP:
            break
        yield line.span()
        done = line.end()
    last = _short_line(text, done, end)
    if last and (done > start or _START_OF_A_KEY.match(last[0])):
        yield last.span()


def _lines_before(text: str, end: int) -> Iterator[tuple[int, int]]:
    start = max(0, end - _MAX_KEY)
    start = max(start, text.rfind("-----", start, end))
    done = end
    for line in reversed(_long_lines(text, start, end)):
        if done - line.end() > _MAX_GAP:
            break
        if done == end and (last := _short_line(text, line.end(), end)):
            yield last.span()
        yield line.span()
        done = line.start()


def _long_lines(text: str, start: int, end: int) -> list[re.Match[str]]:
    lines = _LONG_LINE.finditer(text, start, end)
    return [line for line in lines if len(line[0]) >= 64 or _is_random(line[0])]


def _short_line(text: str, start: int, end: int) -> re.Match[str] | None:
    """A key's last line, or one that was cut."""
    for line in _SHORT_LINE.finditer(text, start, min(end, start + _MAX_GAP)):
        if text.count("\n", start, line.start()) > 1:
            break
        if not re.fullmatch(r"\d+|[A-Z]?[a-z]+", line[0]):
            return line
    return None


def _long_words(text: str) -> str:
    """Those that could hold a token. This one pass is far quicker than one for each prefix."""
    flags = text.encode("ascii", "replace").translate(_AS_FLAGS)
    return " ".join(text[word.start() : word.end()] for word in _LONG_WORD.finditer(flags))


def _stands_alone(text: str, start: int, end: int) -> bool:
    """In an image or other encoded data, every prefix turns up by chance."""
    if not _STARTS_A_WORD.match(text, start):
        return False
    sides = text[max(0, start - _MAX_AROUND) : start][::-1], text[end : end + _MAX_AROUND]
    around = sum(len(run[0]) for side in sides if (run := _RUN.match(side)))
    return around < _MAX_AROUND


def _is_random(value: str) -> bool:
    return len(set(value)) >= _MIN_VARIETY and not is_words(value[:256])
