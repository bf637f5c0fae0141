"""Hooks into Tab. What it offers is in `suggestions`, which loads at the first Tab on our lines."""

import re
from typing import Any

from IPython.core import completer

from truffle_magic.jupyter.session import Session

_OURS = (
    r"\s*(%%agent|%%shell|%%job|%truffle)\s+(.*)|\s*(%config)\s+Truffle\.model\s*=\s*['\"]([^'\"]*)"
)


def matcher_hook(session: Session) -> tuple[list[Any], object]:
    """One of IPython's lists of matchers, and ours for it. Ours hides all others if it matches."""
    ipython = session.shell.Completer

    def in_context(context: Any) -> dict[str, object]:
        typed, words = _matches(session, context.text_until_cursor)
        completions = [completer.SimpleCompletion(word, type="param") for word in words]
        return {"completions": completions, "matched_fragment": typed, "suppress": bool(words)}

    def before_ipython_8_6(_: str) -> list[str]:
        """It replaces only the last token, which a colon or a comma ends."""
        line = ipython.text_until_cursor
        typed, words = _matches(session, line)
        start = len(line) - len(ipython.splitter.split_line(line))
        return [(line.removesuffix(typed) + word)[start:] for word in words]

    if not hasattr(completer, "context_matcher"):
        return ipython.magic_arg_matchers, before_ipython_8_6
    # Ahead of IPython's own for %config.
    matcher = completer.context_matcher(identifier="truffle_magic", priority=1)(in_context)
    return ipython.custom_matchers, matcher


def _matches(session: Session, line: str) -> tuple[str, list[str]]:
    if not (found := re.fullmatch(_OURS, line)):
        return "", []
    from truffle_magic.jupyter.magics.suggestions import suggestions

    return suggestions(session, found[1] or found[3], found[2] or found[4] or "")
