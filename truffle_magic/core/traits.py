"""What a tool says of itself, so that no other code has to know it by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Look:
    """How a call shows. By default, all of its arguments do."""

    source: str = ""
    """The argument that is shown as it is, in place of the others."""
    language: str = ""
    """That argument's, for highlighting."""
    subject: str = ""
    """The only argument to show, where the call's diff stands for the others."""
    folded: bool = False
    """A call that went well is shown closed."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    changes: Literal["nothing", "files", "variables", "anything"] = "anything"
    """A tool that changes files asks for its own approval, once it has a diff to show, and calls
    `Call.guard` itself. Any other that changes something is guarded from start to end.
    """
    runs: Literal["", "python", "commands"] = ""
    """What the model writes for it. It can then ask to write outside the project."""
    runs_alone: bool = True
    delegates: bool = False
    """It starts a sub-agent, so it is withheld at the depth limit."""
    users_code: bool = False
    """It may block the event loop and start processes, and a stop has to reach both."""
    made_per_turn: bool = False
    """A closure whose signature and docstring never vary, so it need be described only once."""
    instructions: str = ""
    """For the system prompt, while the tool is offered."""
    look: Look = Look()
    read_only_form: Callable[..., object] | None = None
    """Is offered in its place in a turn that may change nothing."""


READS = Traits(changes="nothing", runs_alone=False, look=Look(folded=True))
CHANGES_A_FILE = Traits(changes="files", look=Look(subject="path"))
