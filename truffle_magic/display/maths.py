"""Finds the formulas in Markdown, and leaves prices and shell variables as text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock
    from markdown_it.rules_inline import StateInline

# As in Pandoc, single dollars have no space inside them, and no digit after.
_FORMULA = re.compile(
    r"\$\$(?P<dollars>[^`]{1,4000}?)\$\$"
    r"|\\\[(?P<brackets>[^`]{1,4000}?)\\\]"
    r"|\\\((?P<parentheses>[^`]{1,1000}?)\\\)"
    r"|(?<![A-Za-z0-9$])\$(?!\s)(?P<dollar>(?:[^$`\\]|\\.){1,1000})(?<!\s)"
    r"\$(?=th\b|[^A-Za-z0-9_{(]|$)"
)
_PRICE_AND_WORDS = re.compile(r"[\d.,]+\w?(\*\*|\W?\s\W?[^\W\d]{2})[^\\^_=]*")
_MAX_LINES = 60


def maths(parser: MarkdownIt, render: Callable[[str, str], str]) -> None:
    """A plugin. `render` gets a formula with its delimiters, and the tag to put it in."""
    parser.inline.ruler.before("escape", "maths", _inline)
    parser.block.ruler.before("fence", "maths", _block, {"alt": ["paragraph"]})
    parser.add_render_rule("maths", lambda _, all, n, *__: render(all[n].content, all[n].tag))


def _inline(state: StateInline, silent: bool) -> bool:
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found or _PRICE_AND_WORDS.fullmatch(found["dollar"] or ""):
        return False
    if not silent:
        state.push("maths", "span", 0).content = _delimited(found)
    state.pos = found.end()
    return True


def _block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, some of which could pass for a list or a heading."""
    opens = state.src.startswith(("$$", "\\["), state.bMarks[start] + state.tShift[start])
    if not opens or state.is_code_block(start):
        return False
    text = state.getLines(start, min(end, start + _MAX_LINES), state.blkIndent, False).lstrip()
    found = _FORMULA.match(text)
    if not found or "\n\n" in found[0] or text[found.end() :].partition("\n")[0].strip():
        return False
    if not silent:
        state.push("maths", "div", 0).content = _delimited(found)
        state.line = start + found[0].count("\n") + 1
    return True


def _delimited(found: re.Match[str]) -> str:
    if apart := found["dollars"] or found["brackets"]:
        return rf"\[{apart}\]"
    return rf"\({found['dollar'] or found['parentheses']}\)"
