"""The lines of a recording. A turn is a `Start`, then what happened in it, then an `End`."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from truffle_magic.core.events import Outcome

# From the start of a word only, or one long word would take quadratic time.
_UNSTABLE = re.compile(
    r"(?<= at )0x[0-9a-fA-F]+"
    r"|(?<!\S)\S*truffle-\w+[/\\]\d+\.log"
    r"|\[[\d:]{5,8}(?:<[\d:?]{1,8})?, [^,\]\n]{1,24}"  # The time and rate of a tqdm bar.
)


class Start(BaseModel):
    type: Literal["turn"] = "turn"
    prompt: str
    occurrence: int
    model: str
    attached: str | None = None
    """The hash of what ``@name`` sent with the prompt."""
    follows: list[str] | None = None
    """The hashes of the prompts before it in the conversation."""


class CallMade(BaseModel):
    name: str
    arguments: dict[str, Any] | str
    """A string if the model sent no JSON object."""


class Reply(BaseModel):
    type: Literal["reply"] = "reply"
    agent: str = ""
    """Empty for the cell's own agent, else the place of the call that started the sub-agent."""
    thinking: str = ""
    text: str = ""
    calls: list[CallMade] = []
    cut_by: Literal["length", "content_filter", "stop"] | None = None


class Returned(BaseModel):
    type: Literal["result"] = "result"
    call: str
    """Its place: ``2.1`` is the first call of the second reply, ``2.1/1.3`` a sub-agent's."""
    outcome: Outcome | Literal["refused"]
    sha256: str | None = None
    text: str | None = None
    diff: str = ""
    """Of a change that the user refused."""


class Message(BaseModel):
    """What the user typed during the turn."""

    type: Literal["message"] = "message"
    text: str


class End(BaseModel):
    type: Literal["end"] = "end"
    outcome: Literal["success", "stopped", "failed"]
    error: str = ""
    files: dict[str, list[str]] = {}
    """By path, the hash of the file as the turn found it, and of each version that it wrote."""


Middle = Reply | Returned | Message
Step = Start | Middle | End
STEP: TypeAdapter[Step] = TypeAdapter(Annotated[Step, Field(discriminator="type")])


@dataclass(frozen=True)
class RecordedTurn:
    start: Start
    steps: list[Middle]
    """In the order in which they happened."""
    end: End


def place_of(agent: str, reply: int, call: int) -> str:
    return f"{agent}/{reply}.{call}" if agent else f"{reply}.{call}"


def digest(text: str) -> str:
    """Without what differs from run to run and from one checkout to another."""
    with suppress(FileNotFoundError):
        if len(folder := os.getcwd()) > 1:
            text = text.replace(folder, ".")
    return hashlib.sha256(_UNSTABLE.sub("", text).encode()).hexdigest()
