"""What a tool is, what it is handed and what it returns."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Final, Generic, ParamSpec, TypeVar, overload

import anyio

from truffle_magic.core.abort import AbortSignal
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits
from truffle_magic.core.offload import off_loop
from truffle_magic.core.result import Result
from truffle_magic.core.seen import SeenFiles
from truffle_magic.core.traits import Traits
from truffle_magic.core.work import Work

P = ParamSpec("P")
R = TypeVar("R")

WAIT_CUT_SHORT = "The wait ended early, since the user has sent a message."


@dataclass(frozen=True, kw_only=True)
class Intent:
    """What a call that can change files is about to do."""

    path: str = ""
    """The real path of the only file that it changes, if that is known."""
    text: str = ""
    """Its code, command or arguments, which may name files."""
    runs_command: bool = False
    outside: str = ""
    """A path outside the project that the model asks to write to."""
    irreversible: bool = False


Guard = Callable[[Intent, "Call"], AbstractAsyncContextManager[None]]


@asynccontextmanager
async def unguarded(intent: Intent, call: Call) -> AsyncIterator[None]:
    """With no snapshot to tell, all that changes during a call counts as its own doing."""
    stale = set() if intent.path else await off_loop(call.seen.stale)
    yield
    if not intent.path:
        await off_loop(lambda: call.seen.note_own_changes(None, stale))


async def _agree(question: str, cause: str, cure: str) -> None:
    pass


@dataclass
class Call:
    """The run, as a built-in tool sees it through a keyword annotated with this class."""

    limits: Limits = field(default_factory=Limits)
    adopt: Callable[[Work], object] = lambda work: None
    """Takes work that a stop of the turn must end, even after this call has returned."""
    change_lock: anyio.Lock = field(default_factory=anyio.Lock)
    """One per cell, so that sub-agents change files and variables one at a time."""
    delegate: Callable[[str, Call], Awaitable[str]] | None = None
    """Runs a sub-agent on a task, and reports to the call what a stop leaves of it."""
    approve: Callable[[Result], Awaitable[None]] | None = None
    """If set, shows the user what is about to happen, and raises unless they agree."""
    confirm: Callable[[str, str, str], Awaitable[None]] = _agree
    """Asks the user a question, and raises unless they agree. With nobody to ask, the refusal
    gives the other two arguments: the cause, and the setting that would let the call run.
    """
    guard: Guard = unguarded
    """To be entered round whatever may change files."""
    seen: SeenFiles = field(default_factory=SeenFiles)
    notes: list[str] = field(default_factory=list)
    """Added to those of its result."""
    is_steered: Callable[[], bool] = lambda: False
    """Whether the user has sent a message. A call that only waits then gives `WAIT_CUT_SHORT`."""
    _progress: Callable[[], Result] = Result

    def report(self, progress: Callable[[], Result]) -> None:
        """Say how to get the output so far, for the live view and for what a stop keeps."""
        self._progress = progress

    def progress(self) -> Result:
        """Safe in any thread."""
        return self._progress()


class Tool(Generic[P, R]):
    """A function that a model may call. Calling it from Python calls the function."""

    def __init__(
        self, function: Callable[P, R], traits: Traits, schema: dict[str, Any] | None = None
    ) -> None:
        if not callable(function):
            raise TruffleError(f"A tool must be a function, not {type(function).__name__}.")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", self.name):
            raise TruffleError(
                f"A tool cannot be named {self.name}. Define it with def, under an ASCII name."
            )
        self.traits = traits
        self.json_schema = schema
        """Stands in for the annotations. The function then checks its own arguments."""
        self.parameters = list(inspect.signature(function).parameters.values())
        self.hidden_names = [p.name for p in self.parameters if p.annotation is Call]
        self._signal_names = [p.name for p in self.parameters if _takes_the_signal(p, function)]
        self.hidden_names += self._signal_names

    @property
    def read_only(self) -> bool:
        return self.traits.changes == "nothing"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    def traits_for(self, arguments: Mapping[str, Any]) -> Traits:
        """Of one call. A tool of which some calls only read overrides this."""
        return self.traits

    def hidden_arguments(self, signal: AbortSignal, call: Call) -> dict[str, object]:
        """The arguments that the run supplies and the model never sees."""
        return {name: signal if name in self._signal_names else call for name in self.hidden_names}


AnyTool = Tool[..., Any]


def with_traits(traits: Traits) -> Callable[[Callable[P, R]], Tool[P, R]]:
    return lambda function: Tool(function, traits)


def _takes_the_signal(parameter: inspect.Parameter, function: Callable[..., Any]) -> bool:
    """To a data scientist, ``signal: list[float]`` is data."""
    kind = parameter.annotation
    if isinstance(kind, str):
        with suppress(Exception):  # It may name a class that is imported only for type checkers.
            kind = eval(kind, getattr(inspect.unwrap(function), "__globals__", {}))
    says_nothing = kind in (parameter.empty, Any, object)
    return AbortSignal.__name__ in str(kind) or (parameter.name == "signal" and says_nothing)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(*, read_only: bool = False) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None, /, *, read_only: bool = False
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a function, plain or async, a tool. Its annotations and docstring describe it.

    A parameter of the type `AbortSignal`, or one named ``signal`` that has no type, receives the
    run's signal. Neighbouring calls of `read_only` tools run side by side, and any other alone.
    """
    changes: Final = "nothing" if read_only else "anything"
    declare = with_traits(Traits(changes=changes, runs_alone=not read_only, users_code=True))
    return declare if function is None else declare(function)
