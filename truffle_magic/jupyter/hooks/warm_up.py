"""Imports what the first ``%%agent`` cell needs, on a thread, while the kernel is idle."""

import atexit
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module

from IPython.core.interactiveshell import ExecutionInfo

from truffle_magic.compat.ipykernel import hears_clicks, kernel_of
from truffle_magic.jupyter.session import Session

_QUIET_SECONDS = 1.0
"""So that it starts neither between the cells of Run All, nor in a batch run."""
_SECONDS_FOR_A_STEP = 10.0
_IMPORTS = re.compile(r"^\s*(import \w|from [\w.]+ import )", re.MULTILINE)
_KINDS_OF_OBJECTS = {
    "AnthropicModel": "anthropic",
    "OpenAIChatModel": "openai-chat",
    "OpenAIResponsesModel": "openai",
}
_MODULES = (
    "truffle_magic.stop.interrupts",
    "truffle_magic.jupyter.magics.agent_cell",
    "truffle_magic.models.connect",
    "truffle_magic.agent.loop",
    "truffle_magic.store.journal",
    "truffle_magic.store.saved",
    "markdown_it",
)


@contextmanager
def warming_up(session: Session, *, in_a_cell: bool) -> Iterator[None]:
    warm_up, events = _WarmUp(session, in_a_cell), session.shell.events
    hooks: dict[str, Callable[..., None]] = {
        "pre_execute": warm_up.begin,
        "pre_run_cell": warm_up.before_imports,
        "post_execute": warm_up.end,
    }
    with ExitStack() as undo:
        for event, callback in hooks.items():
            events.register(event, callback)
            undo.callback(events.unregister, event, callback)
        undo.callback(warm_up.unloaded.set)
        if not in_a_cell:
            warm_up.end()
        yield


class _WarmUp:
    def __init__(self, session: Session, in_a_cell: bool) -> None:
        self._session = session
        self._cells, self._idle_since = int(in_a_cell), 0.0
        self._warm: set[tuple[str, bool]] = set()
        self._thread: threading.Thread | None = None
        self._between_steps = threading.Event()
        self._between_steps.set()
        self.unloaded = threading.Event()

    def begin(self) -> None:
        self._cells += 1

    def before_imports(self, info: ExecutionInfo) -> None:
        """The cell may want the very package that is half made."""
        if _IMPORTS.search(info.raw_cell or ""):
            self._between_steps.wait(_SECONDS_FOR_A_STEP)

    def end(self) -> None:
        """A cell is what sets a model, by whatever means, so this is the time to look."""
        self._idle_since = time.monotonic()
        self._cells = max(self._cells - 1, 0)
        if self._due() and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._work, name="truffle-warm-up", daemon=True)
            with suppress(RuntimeError):  # No thread is to be had.
                self._thread.start()

    def _due(self) -> tuple[str, bool] | None:
        """The provider, and whether MCP is used, unless those are warm already."""
        settings = self._session.settings
        model = settings.model_in_force
        if model is None or not settings.warm_up or self.unloaded.is_set():
            return None
        kind = model if isinstance(model, str) else _KINDS_OF_OBJECTS.get(type(model).__name__, "")
        need = kind.partition(":")[0], bool(settings.mcp_servers)
        return None if need in self._warm else need

    def _work(self) -> None:
        # A forked child would inherit the locks of an import. And at exit, a thread that Python
        # ends inside an extension module can crash the process.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=partial(self._between_steps.wait, _SECONDS_FOR_A_STEP))
        atexit.register(self._finish_step)
        while need := self._due():
            for step in _steps(self._session.shell, *need):
                while self._cells or time.monotonic() < self._idle_since + _QUIET_SECONDS:
                    if self.unloaded.wait(_QUIET_SECONDS / 4):
                        break
                if self._due() != need:
                    break
                self._take(step)
            else:
                self._warm.add(need)
        atexit.unregister(self._finish_step)

    def _take(self, step: Callable[[], object]) -> None:
        self._between_steps.clear()
        with suppress(Exception):  # The cell meets the same fault, and reports it.
            from truffle_magic.core.offload import importing
            from truffle_magic.models.library_warnings import warnings_as_notices

            with importing, warnings_as_notices(lambda _: None):
                step()
        self._between_steps.set()

    def _finish_step(self) -> None:
        self.unloaded.set()
        self._between_steps.wait(_SECONDS_FOR_A_STEP)


def _steps(shell: object, kind: str, mcp: bool) -> Iterator[Callable[[], object]]:
    def rehearse(name: str, *args: str) -> None:
        getattr(import_module("truffle_magic.models.rehearsal"), name)(*args)

    for module in _MODULES:
        yield partial(import_module, module)
    if hears_clicks(kernel_of(shell)):
        yield partial(import_module, "ipywidgets")
    yield partial(rehearse, "import_provider", kind)
    yield partial(rehearse, "build_a_client", kind)
    yield partial(rehearse, "load_prices")
    yield _build_schemas
    if mcp:
        yield partial(import_module, "truffle_magic.tools.mcp.tools")


def _build_schemas() -> None:
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    from truffle_magic.agent.schema import definition_of
    from truffle_magic.tools import built_in_tools

    for tool in built_in_tools().values():
        definition_of(tool)
    ModelMessagesTypeAdapter.dump_python([])
