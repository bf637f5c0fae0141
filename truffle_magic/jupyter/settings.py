"""The settings behind ``%config Truffle``. None is read from the notebook's folder."""

from __future__ import annotations

import os
from dataclasses import fields
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import traitlets as t
from traitlets.config import Config, Configurable

from truffle_magic.core.errors import TruffleError
from truffle_magic.core.limits import Limits

_GUARDS = {"allowed_endpoints", "ask", "context", "read_only", "save_conversations", "tools"}
_GUARDS |= {"max_cost", "max_requests", "max_seconds", "max_tokens", "protect"}
_PATH = t.Union([t.Unicode(), t.Instance(PurePath)])


def _limit(name: str, help: str, least: float = 1) -> Any:
    default = getattr(Limits, name)
    kind: Any = t.Float if name in ("grace", "max_cost", "max_seconds", "stall_timeout") else t.Int
    return kind(default, min=least, allow_none=default is None, help=help).tag(config=True)


class Truffle(Configurable):
    all_cells = t.Bool(
        False, help="Give every cell our stop: !cmd, %%bash, %pip, and what plain Python starts."
    ).tag(config=True)
    log_output = t.Bool(
        False, help="Under a runner, write commands' lines to its standard error as they come."
    ).tag(config=True)

    model = t.Any(
        None, help="provider:name, or a pydantic-ai model. If unset, TRUFFLE_MODEL is used."
    ).tag(config=True)
    model_settings: t.Dict[str, Any] = t.Dict(
        help="pydantic-ai's ModelSettings, such as {'temperature': 0, 'thinking': 'low'}."
    ).tag(config=True)
    context_window = t.Int(
        None, min=256, allow_none=True, help="The model's window in tokens, where it is not known."
    ).tag(config=True)
    allowed_endpoints = t.List(
        t.Unicode(), None, allow_none=True, help="If set, the only addresses that models may have."
    ).tag(config=True)
    tools = t.List(
        t.Unicode(), None, allow_none=True, help="If set, the only tools that the agent gets."
    ).tag(config=True)
    read_only = t.Bool(False, help="Give the agent only tools that change nothing.").tag(
        config=True
    )
    ask = t.Bool(False, help="Wait for a yes before each command, change or piece of code.").tag(
        config=True
    )
    writable = t.List(
        _PATH, help="Folders outside the project where the agent may write without asking."
    ).tag(config=True)
    protect = t.List(_PATH, help="Files and folders that the agent must never change.").tag(
        config=True
    )
    allow_irreversible = t.Bool(
        False, help="Run a call that the model says cannot be undone, without asking."
    ).tag(config=True)
    require_fence = t.Bool(
        True, help="Ask before the agent's first command, on a system that cannot fence commands."
    ).tag(config=True)
    require_snapshots = t.Bool(
        True, help="Ask before a call whose changes to files could not be undone."
    ).tag(config=True)
    max_snapshot_files = t.Int(
        250_000, min=0, help="The most files that a project may have for a snapshot."
    ).tag(config=True)
    max_snapshot_bytes = t.Int(
        20 * 10**9, min=0, help="Disk for the snapshots of all projects together."
    ).tag(config=True)

    context = t.Enum(
        ["none", "schema", "full"],
        "schema",
        help="What the model is told of the notebook. schema sends no rows of data.",
    ).tag(config=True)
    undo_variables = t.Bool(
        True, help="Keep the values that the agent changed, for %truffle undo. Holds memory."
    ).tag(config=True)
    save_conversations = t.Bool(
        True, help="Save conversations in Jupyter's data folder, for %truffle resume."
    ).tag(config=True)
    mcp_servers: t.Dict[str, Any] = t.Dict(
        help="MCP servers by name, each with a command, args and env, or with a url and headers."
    ).tag(config=True)
    acp_agents: t.Dict[str, Any] = t.Dict(
        help="Agents for -m acp:NAME by name, each with a command, args, env and writable."
    ).tag(config=True)
    warm_up = t.Bool(
        True, help="Once a model is set, load its library while the kernel is idle."
    ).tag(config=True)
    local_threads = t.Int(
        None, min=1, allow_none=True, help="Threads for a local: model. If unset, a few."
    ).tag(config=True)
    local_gpu = t.Bool(False, help="Let a local: model use the GPU.").tag(config=True)
    local_idle_seconds = t.Float(
        600, min=0.1, help="Seconds without a request after which a local: model is unloaded."
    ).tag(config=True)

    grace = _limit("grace", "Seconds that a process which handles SIGINT gets to end.", 0)
    max_requests = _limit("max_requests", "Model requests in one cell, sub-agents included.")
    max_tokens = _limit("max_tokens", "Tokens in one cell, sent and received.")
    max_cost = _limit("max_cost", "US dollars in one cell.", 0)
    max_seconds = _limit("max_seconds", "Seconds that one agent cell may take.", 0)
    max_retries = _limit("max_retries", "Retries of one failed request.", 0)
    stall_timeout = _limit("stall_timeout", "Seconds of silence before a request is retried.", 0.01)
    max_agent_depth = _limit("max_agent_depth", "How deep sub-agents may nest.", 0)
    max_parallel_agents = _limit("max_parallel_agents", "Sub-agents at once, for each parent.")
    max_result_lines = _limit("max_result_lines", "Lines of one result that the model is sent.")
    max_result_bytes = _limit("max_result_bytes", "Bytes of one result that the model is sent.")
    max_log_bytes = _limit("max_log_bytes", "Bytes from the start of a command's output to log.")
    max_log_tail_bytes = _limit("max_log_tail_bytes", "Bytes from the end of it to log as well.")
    max_input_bytes = _limit("max_input_bytes", "Bytes of variables that %%job sends to a job.")
    max_ls_entries = _limit("max_ls_entries", "Entries that ls returns.")
    max_find_paths = _limit("max_find_paths", "Paths that find returns.")
    max_grep_matches = _limit("max_grep_matches", "Matches that grep returns.")
    max_grep_line_chars = _limit("max_grep_line_chars", "Characters of each match of grep.")
    max_walk_entries = _limit("max_walk_entries", "Entries that find and grep look at.")
    max_edit_bytes = _limit("max_edit_bytes", "The largest file that edit changes.")
    max_image_bytes = _limit("max_image_bytes", "The largest image that the model is sent.")

    @classmethod
    def of(cls, shell: Configurable) -> Self:
        """With each setting that the configuration gives, but for those that are not valid."""
        settings = cls()
        for name, value in shell.config.get(cls.__name__, {}).items():
            if name not in (names := cls.class_trait_names(config=True)):
                from difflib import get_close_matches

                meant = next(iter(get_close_matches(name, names, 1)), "")
                advice = (
                    f"Mend it, or run %config Truffle.{meant} = VALUE." if meant else "Mend it."
                )
                fault = f"Truffle.{name}, in your IPython configuration, is no setting. {advice}"
                settings.faults[meant or name] = fault
                continue
            try:
                settings.update_config(Config({cls.__name__: {name: value}}))
            except (t.TraitError, TypeError, ValueError):
                kind = cls.class_traits()[name]
                least = f" of at least {kind.min}" if isinstance(kind, t.Int | t.Float) else ""
                settings.faults[name] = (  # Without the value, which may hold a key.
                    f"Truffle.{name} is not used, since it is not {kind.info()}{least}. "
                    f"Mend it in your IPython configuration, or run %config Truffle.{name} = VALUE."
                )
        return settings

    @cached_property
    def faults(self) -> dict[str, str]:
        return {}

    def check_guards(self) -> None:
        """In place of a setting that holds the agent back, the default would allow too much."""
        for name in self.faults.keys() & _GUARDS:
            raise TruffleError(f"The agent does not run without its limits. {self.faults[name]}")

    @property
    def model_in_force(self) -> object:
        """None if no model is set."""
        if self.model is not None and self.model != "":
            return self.model
        return os.environ.get("TRUFFLE_MODEL", "").strip() or None

    @property
    def has_model(self) -> bool:
        return bool(self.model or os.environ.get("TRUFFLE_MODEL", "").strip())

    def model_options(self) -> dict[str, Any]:
        from truffle_magic.models.choice import MODEL_OPTIONS

        return {name: getattr(self, name) for name in MODEL_OPTIONS}

    def limits(self, **overrides: Any) -> Limits:
        """An override of None leaves the setting as it is."""
        values = {field.name: getattr(self, field.name) for field in fields(Limits)}
        return Limits(**values | {name: v for name, v in overrides.items() if v is not None})

    def update_config(self, config: Any) -> None:
        names = list(config.get("Truffle", {}))
        # traitlets copies each value deeply, which a model's HTTP client does not survive.
        if "model" in names:
            self.model = config["Truffle"].pop("model")
        super().update_config(config)
        for name in names:
            self.faults.pop(name, None)
