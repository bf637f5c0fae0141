"""Text of each kind as HTML. Whatever comes in stays text."""

import functools
import html
import re
from typing import TYPE_CHECKING, Any

from truffle_magic.display.maths import maths

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LANGUAGES = {"python": "python", "py": "python", "bash": "bash", "sh": "bash", "sql": "sql"}
_MAX_HIGHLIGHTED = 6_000
# Controls and direction overrides, which could make a command look like another.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DIFF_CLASSES = {
    "+": "truffle-added ansi-green-fg",
    "-": "truffle-removed ansi-red-fg",
    "@": "truffle-dim",
}


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def escape(text: str) -> str:
    return html.escape(visible(text), quote=False)


def markdown(text: str) -> str:
    return str(_parser().render(visible(text)))


def typeset(tex: str, tag: str) -> str:
    """`tex` has its delimiters. MathJax skips all of our output but what has these classes."""
    return f'<{tag} class="tex2jax_process mathjax_process">{escape(tex)}</{tag}>'


def code(text: str, language: str) -> str:
    if language not in _LANGUAGES or len(text) > _MAX_HIGHLIGHTED:
        return escape(text)
    return _highlighted(visible(text), _LANGUAGES[language])


def diff(text: str) -> str:
    return "\n".join(
        f'<span class="{name}">{line}</span>' if (name := _DIFF_CLASSES.get(line[:1])) else line
        for line in escape(text).split("\n")
    )


@functools.lru_cache(maxsize=32)
def _highlighted(text: str, language: str) -> str:
    from pygments import lex, token
    from pygments.lexers import get_lexer_by_name

    # Few of its classes, so that a notebook stays small, and the same from one release to the next.
    kinds: dict[Any, str] = {
        token.Keyword: "k",
        token.String: "s",
        token.Number: "m",
        token.Comment: "c",
    }
    pieces = []
    for kind, piece in lex(text, get_lexer_by_name(language, stripnl=False, ensurenl=False)):
        name = next((name for family, name in kinds.items() if kind in family), None)
        piece = html.escape(piece, quote=False)
        pieces.append(f'<span class="{name}">{piece}</span>' if name else piece)
    return "".join(pieces)


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    options = {"html": False, "highlight": lambda text, language, _: code(text, language)}
    # No images: fetching one would send whatever its address holds to someone else's server.
    parser = MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("image")
    return parser.use(maths, typeset)
