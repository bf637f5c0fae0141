"""What ``@name`` and ``@path`` send. The user asked for it, so it holds data at every level."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from truffle_magic.agent.invoke import invoke
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Image, Result
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.text import one_line, plural
from truffle_magic.core.tool import Call
from truffle_magic.files.paths import locate
from truffle_magic.notebook.context.literals import known_base
from truffle_magic.notebook.context.tables import READERS
from truffle_magic.notebook.context.values import Detail, describe
from truffle_magic.notebook.excerpt import excerpt, size
from truffle_magic.secrets.masking import Secrets
from truffle_magic.tools.read import read

MAX_ATTACHMENTS = 10
_ROWS = 10
_CODE_OR_MENTION = re.compile(
    r"""(?sx) ``` .*? (?: ``` | \Z ) | ` [^`\n]* `
    | (?<! [^\s(\[{"',;] ) @
      (?: " (?P<quoted> [^"\n]{1,1024} ) "
        | (?P<bare> [\w\u0300-\u036f\u3099\u309a./\\~:+=%-]{1,1024}+ ) (?! [(@] ) )  # With accents.
    """
)
_DEFINITION_FOLLOWS = re.compile(r"[ \t]*\n(?:[ \t]*@.*\n){0,20}[ \t]*(?:async def|def|class) \w")
_LEFT_OPERAND = re.compile(r"(?<![@\w])(\w+)(?:\.T)? $")


async def attach(
    prompt: str,
    namespace: Mapping[str, object],
    secrets: Secrets,
    limits: Limits,
    signal: AbortSignal,
    seen: SeenFiles,
) -> tuple[list[str | Image], list[str]]:
    """The parts to send, and the lines that tell the user. Together they get one result's room."""
    words = dict.fromkeys(mentions(prompt, namespace))
    names = set(words) & namespace.keys()
    # Off the loop: even looking at a path can hang, on a network drive.
    found = await off_loop(lambda: _existing(words, names, signal)) if words else []
    chosen = found[:MAX_ATTACHMENTS]
    parts: list[str | Image] = []
    notices = []
    text_room, image_room = limits.max_result_bytes, limits.max_image_bytes
    for n, word in enumerate(chosen):
        share, label = max(text_room // (len(chosen) - n), 1), one_line(word, 200)
        if word in names:
            kind, result = "variable", _variable(word, namespace[word], secrets, share)
        else:
            call = Call(limits=replace(limits, max_result_bytes=share), seen=seen)
            kind, result = "file", await invoke(read, {"path": word}, signal, call)
            result = replace(result, text=result.plain or result.text)  # Its rows were asked for.
        result = result.made_safe(secrets)
        image_bytes = sum(len(image.data) for image in result.images)
        if result.failed:
            notices.append(f"Did not attach @{label}. {one_line(result.text)}")
        elif image_bytes > image_room:
            notices.append(f"Did not attach @{label}. Together the images pass max_image_bytes.")
        else:
            text_room, image_room = text_room - size(result.text), image_room - image_bytes
            parts += [f"Attached {kind} @{label}:\n{result.text}", *result.images]
            sent = plural(image_bytes or size(result.text), "byte")
            notices.append(f"Attached the {kind} {label} ({sent}).")
    if len(found) > MAX_ATTACHMENTS:
        first = one_line(found[MAX_ATTACHMENTS], 200)
        notices.append(
            f"A prompt takes {MAX_ATTACHMENTS} attachments. From @{first} on, none went."
        )
    return parts, notices


def mentions(prompt: str, namespace: Mapping[str, object]) -> Iterator[str]:
    """The words that may name a variable or a file, in order. Any other ``@`` is left alone."""
    for found in _CODE_OR_MENTION.finditer(prompt):
        word = found["quoted"] or (found["bare"] or "").rstrip(".:")
        if not word or _DEFINITION_FOLLOWS.match(prompt, found.end()):
            continue
        left = _LEFT_OPERAND.search(prompt, max(found.start() - 100, 0), found.start())
        is_product = left and all(known_base(namespace.get(n), READERS) for n in (left[1], word))
        if not is_product:
            yield word


def _existing(words: Iterable[str], names: set[str], signal: AbortSignal) -> list[str]:
    found = []
    for word in words:
        signal.raise_if_aborted()
        if word in names or _is_a_file(word):
            found.append(word)
        if len(found) > MAX_ATTACHMENTS:
            break
    return found


def _is_a_file(word: str) -> bool:
    """A pipe counts, so that the user hears why it was not attached."""
    try:
        path = locate(word)
    except TruffleError:
        return False
    return os.path.exists(path) and not os.path.isdir(path)


def _variable(name: str, value: object, secrets: Secrets, max_bytes: int) -> Result:
    room = max(max_bytes // 2, 40)
    detail = Detail(columns=max(room // 6, 40), rows=_ROWS, value=room, source=True)
    return Result(excerpt(f"{name}: {describe(value, detail)}", secrets, max_bytes))
