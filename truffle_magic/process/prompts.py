"""Tell from a command's text that it asks something."""

import re
import sys
from dataclasses import dataclass

from truffle_magic.core.errors import TruffleError, advice
from truffle_magic.core.terminal import resolve, strip_colour

_MAX_LINE_BYTES = 4095 if sys.platform == "linux" else 1023  # A terminal drops the rest.
END_BYTES = 2048
"""How much of the output these functions need."""
_SECRET = re.compile(r"(?i)\b(?:pass(?:word|phrase|code)|secret|token|api.?key|pin)\b[^?]*:\s*$")
_QUESTION = re.compile(r"(?i)(?:\?|[\[(]y(?:es)?/no?\b.{0,20}[\])]:?) ?$")
_UNANSWERED = re.compile(
    r"(?im)^(?:rm|cp|mv|ln): (?:remove|overwrite|replace|descend) .*\? "
    r"|[\[(]y(?:es)?/no?[\])]|\(\[y\]/n\)|\(y/\[n\]\)"
    r"|EOF when reading a line|GetPassWarning|a terminal is required|no tty present"
    r"|/dev/tty'?: (?:No such device|Device not configured)|terminal prompts disabled"
)
# Bash shows this prompt only to a terminal, so the output holds no trace of it.
_READS_A_REPLY = re.compile(r"(?m)^[^#|<\n]*?(?<![\w-])read(?: +-\w+(?: +\d+)?)*? +-[ers]*[ps]\b.*")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")


@dataclass(frozen=True)
class Prompt:
    text: str = ""
    """The unfinished last line of the output."""
    secret: bool = False
    """What is typed will not be echoed."""
    waiting: bool = False
    """The command is blocked until it gets a line."""

    def continues(self, before: "Prompt") -> bool:
        """Whether a line that was typed for `before` is meant for this one."""
        if before.waiting:
            return self == before
        # A prompt shows a moment before its command reads. Other output asks nothing.
        return self.secret == before.secret and (self.text == before.text or not self.waiting)


def last_line(end_of_output: bytes) -> str:
    line = end_of_output.rpartition(b"\n")[2]
    return strip_colour(resolve(line.decode(errors="replace")))


def as_typed(text: str, *, has_terminal: bool) -> bytes:
    if not has_terminal:
        how = advice(cell="--stdin", script="stdin=True")
        raise TruffleError(f"The command takes no input. Start it with {how}.")
    line = text.removesuffix("\n").encode(errors="replace")
    if len(line) > _MAX_LINE_BYTES:
        raise TruffleError(f"A terminal takes {_MAX_LINE_BYTES} bytes a line. Use a file instead.")
    return line


def ended_error() -> TruffleError:
    return TruffleError("The command has ended, so the line was not sent. Run it again.")


def names_a_secret(prompt: str) -> bool:
    return bool(_SECRET.search(prompt))


def is_a_question(prompt: str) -> bool:
    return bool(_QUESTION.search(prompt)) or names_a_secret(prompt)


def went_unanswered(script: str, end_of_output: bytes) -> bool:
    reads = _READS_A_REPLY.findall(script) if "read " in script else []
    unfed = any("<" not in _QUOTED.sub("", line) for line in reads)
    return unfed or bool(_UNANSWERED.search(end_of_output.decode(errors="replace")))
