"""Finds the ``@name`` and ``@path`` in a prompt, and leaves every other ``@`` alone."""

import re
from collections.abc import Iterator, Mapping

from truffle_magic.jupyter.notebook.context.literals import known_base
from truffle_magic.jupyter.notebook.context.tables import READERS

_CODE_OR_MENTION = re.compile(
    r"""(?sx) ``` .*? (?: ``` | \Z ) | ` [^`\n]* `
    | (?<! [^\s(\[{"',;] ) @
      (?: " (?P<quoted> [^"\n]{1,1024} ) "
        | (?P<bare> [\w\u0300-\u036f\u3099\u309a./\\~:+=%-]{1,1024}+ ) (?! [(@] ) )  # With accents.
    """
)
_DEFINITION_FOLLOWS = re.compile(r"[ \t]*\n(?:[ \t]*@.*\n){0,20}[ \t]*(?:async def|def|class) \w")
_LEFT_OPERAND = re.compile(r"(?<![@\w])(\w+)(?:\.T)? $")


def mentions(prompt: str, namespace: Mapping[str, object]) -> Iterator[str]:
    """The words that may name a variable or a file, in order."""
    for found in _CODE_OR_MENTION.finditer(prompt):
        word = found["quoted"] or (found["bare"] or "").rstrip(".:")
        if not word or _DEFINITION_FOLLOWS.match(prompt, found.end()):
            continue
        left = _LEFT_OPERAND.search(prompt, max(found.start() - 100, 0), found.start())
        is_product = left and all(known_base(namespace.get(n), READERS) for n in (left[1], word))
        if not is_product:
            yield word
