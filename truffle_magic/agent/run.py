"""What the agents of one turn share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio

from truffle_magic.agent.leftovers import Leftovers
from truffle_magic.agent.steering import Steering
from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.events import CallStarted
from truffle_magic.core.limits import Limits
from truffle_magic.core.result import Result
from truffle_magic.core.tool import AnyTool, Guard, unguarded
from truffle_magic.core.work import Work
from truffle_magic.models.usage import Usage
from truffle_magic.secrets.masking import Secrets
from truffle_magic.stop.scope import Scope

if TYPE_CHECKING:
    from truffle_magic.agent.answer import TypedAnswer

Answer = bool | str
"""To a request for approval. Only True allows the call, and text is a reason to refuse it."""

SAID_NO = "Not run: the user said no. Do not try another way."
_THEY_SAID = " They said: "


class Refused(TruffleError):
    """The user's no. It passes through the tool that asked, and keeps the diff that was shown."""

    def __init__(self, reason: str, diff: str) -> None:
        super().__init__(text := f"{SAID_NO}{_THEY_SAID}{reason}" if reason else SAID_NO)
        self.result = Result(text, shown=(reason,), diff=diff, failed=True, refused=True)


def recorded_refusal(text: str, diff: str) -> TruffleError:
    """A recording holds only what the model was told."""
    start, _, reason = text.partition(_THEY_SAID)
    return Refused(reason, diff) if start == SAID_NO else TruffleError(text)


@dataclass(kw_only=True)
class Run:
    tools: Mapping[str, AnyTool] = field(default_factory=dict)
    instructions: str = ""
    limits: Limits = field(default_factory=Limits)
    scope: Scope = field(default_factory=Scope)
    approve: Callable[[CallStarted], Awaitable[Answer]] | None = None
    before_call: Callable[[str], Awaitable[None]] | None = None
    """Given a call's id, may hold it back or refuse it."""
    is_replayed: bool = False
    attachments: list[str] = field(default_factory=list)
    """The texts that the prompt's ``@name`` and ``@path`` sent."""
    confirm: Callable[[str], Awaitable[Answer | None]] | None = None
    """Asks the user a question, even without ``--ask``. It gives None if there is nobody to ask."""
    guard: Guard = unguarded
    on_adopt: Callable[[Work], object] = lambda work: None
    typed_answer: TypedAnswer | None = None
    steering: Steering = field(default_factory=Steering)
    secrets: Secrets = field(default_factory=Secrets.from_environment)
    change_lock: anyio.Lock = field(default_factory=anyio.Lock)
    asking_lock: anyio.Lock = field(default_factory=anyio.Lock)
    """One question at a time, so that a yes cannot be taken for another call's."""
    running: dict[tuple[str, ...], Callable[[], Result]] = field(default_factory=dict)
    """The output so far of each running call, by its callers' ids and its own. For any thread."""
    requests_started: int = 0
    usage: Usage = field(default_factory=Usage)

    def __post_init__(self) -> None:
        self.children = Leftovers(self.scope)

    @property
    def signal(self) -> AbortSignal:
        """Aborting it with a `TruffleError` ends the run as a stop does, and raises that error."""
        return self.scope.signal
