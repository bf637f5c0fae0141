"""LLM agents and long commands in Jupyter cells, with a Stop that stops."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truffle_magic.agent.api import Agent
    from truffle_magic.core.abort import Aborted, AbortSignal
    from truffle_magic.core.errors import TruffleError
    from truffle_magic.core.tool import tool
    from truffle_magic.jobs import job_named as job
    from truffle_magic.jupyter.executor import Executor
    from truffle_magic.jupyter.magics.shell_call import shell
    from truffle_magic.stop.on_stop import on_stop

__all__ = [
    "AbortSignal",
    "Aborted",
    "Agent",
    "Executor",
    "TruffleError",
    "job",
    "on_stop",
    "shell",
    "tool",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that loading the extension costs next to nothing."""
    home: ModuleType
    match name:
        case "AbortSignal" | "Aborted":
            from truffle_magic.core import abort as home
        case "TruffleError":
            from truffle_magic.core import errors as home
        case "tool":
            from truffle_magic.core import tool as home
        case "Agent":
            from truffle_magic.agent import api as home
        case "shell":
            from truffle_magic.jupyter.magics import shell_call as home
        case "Executor":
            from truffle_magic.jupyter import executor as home
        case "job":
            from truffle_magic.jobs import job_named

            return job_named
        case "on_stop":
            from truffle_magic.stop import on_stop as home
        case "load_ipython_extension" | "unload_ipython_extension":
            from truffle_magic.jupyter import extension as home
        case _:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(home, name)


def __dir__() -> list[str]:
    return __all__
