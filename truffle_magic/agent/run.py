"""What the agents of one cell share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import anyio

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.limits import Limits
from truffle_magic.core.secrets import Secrets
from truffle_magic.core.tool import AnyTool, FileChange
from truffle_magic.models.usage import Usage
from truffle_magic.stop.scope import Scope

if TYPE_CHECKING:
    from truffle_magic.agent.answer import TypedAnswer


@dataclass(kw_only=True)
class Run:
    tools: Mapping[str, AnyTool] = field(default_factory=dict)
    instructions: str = ""
    limits: Limits = field(default_factory=Limits)
    scope: Scope = field(default_factory=Scope)
    approve: Callable[[str], Awaitable[None]] | None = None
    """Asks the user about a call of the named tool, and raises unless they agree."""
    before_call: Callable[[str], Awaitable[None]] | None = None
    """Given a call's id, may hold it back or refuse it."""
    on_change: Callable[[FileChange], object] = lambda change: None
    typed_answer: TypedAnswer | None = None
    secrets: Secrets = field(default_factory=Secrets.from_environment)
    change_lock: anyio.Lock = field(default_factory=anyio.Lock)
    asking_lock: anyio.Lock = field(default_factory=anyio.Lock)
    """One question at a time, so that a yes cannot be taken for another call's."""
    requests_started: int = 0
    usage: Usage = field(default_factory=Usage)

    @property
    def signal(self) -> AbortSignal:
        """Aborting it with a `TruffleError` ends the run as a stop does, and raises that error."""
        return self.scope.signal
