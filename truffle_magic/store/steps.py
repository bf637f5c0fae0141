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


class CellRan(BaseModel):
    cell: str
    source: str
    sha256: str
    """Of the source before it was masked."""


class CellPlan(BaseModel):
    """How a cell that the turn changed or ran takes effect in a replay."""

    cell: str
    sha256: str
    """Of its source at the turn's end."""
    way: Literal["not_run", "in_place", "in_turn", "deleted", "exported"] = "not_run"
    above: bool = False
    offered: bool = False
    """There was no page, so the user may have put the code anywhere."""
    once: bool = False
    """The author did not run it again after the turn."""
    ran: list[str] = []
    """The Python that the author's own runs of its earlier forms carried out."""
    were: list[str] = []
    """The hashes of those forms."""
    before: str = ""
    """For a deleted or an added cell, the hash of the next one that the author ran."""
    twins: int = 0
    """How many cells with this source, or for a deleted one that of `before`, ran above it."""
    depth: int = 0
    """How many cells ran above it. Of two that the agent made alike, it tells which comes first."""
    others: int = 0
    """As `twins`, for the sources of `were`."""


class Undo(BaseModel):
    """The author took the turn back."""

    name: list[str] = []
    """The words after ``%truffle undo``."""
    cell: str | None = None
    sha256: str
    """Of the cell that did it."""
    after: list[str] = []
    """The hashes of the cells that ran between the turn and this, and not since."""
    stands: bool = True
    """False if it undid an earlier answer to this prompt."""


class Trace(BaseModel):
    """What ran in the author's kernel, as far as a replay needs it."""

    runs: dict[str, CellRan] = {}
    """By call of the ``notebook`` tool."""
    edits: dict[str, str] = {}
    """By call, the hash of the source that it replaced or deleted."""
    cells: list[CellPlan] = []
    users: list[str] = []
    """The hashes of the cells that the author ran since the turn before."""
    undos: list[Undo] = []
    variables: dict[str, tuple[str, str]] = {}
    """A hash of how each was made, and one of its value. A file's name starts with ``./``."""


class End(BaseModel):
    type: Literal["end"] = "end"
    outcome: Literal["success", "stopped", "failed"]
    error: str = ""
    files: dict[str, list[str]] = {}
    """By path, the hash of the file as the turn found it, and of each version that it wrote."""
    trace: Trace | None = None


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
