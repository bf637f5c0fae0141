"""Does the first ``%%agent`` cell's slow set-up beforehand, while the kernel is idle."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from truffle_magic.jupyter.session import Session

_QUIET_SECONDS = 1.0
"""So that it starts neither between the cells of Run All, nor in a batch run."""
_SECONDS_TO_PAUSE = 2.0
_KINDS_OF_OBJECTS = {
    "AnthropicModel": "anthropic",
    "OpenAIChatModel": "openai-chat",
    "OpenAIResponsesModel": "openai",
}

_one_at_a_time = threading.Lock()
_warm: set[tuple[str, bool]] = set()


@contextmanager
def warming_up(session: Session, *, in_a_cell: bool) -> Iterator[None]:
    warm_up, events = _WarmUp(session, in_a_cell), session.shell.events
    with ExitStack() as undo:
        for event, callback in (("pre_execute", warm_up.begin), ("post_execute", warm_up.end)):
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
        self._thread: threading.Thread | None = None
        self._paused = threading.Event()
        self.unloaded = threading.Event()

    def begin(self) -> None:
        self._cells += 1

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
        return None if need in _warm else need

    def _may_go_on(self) -> bool:
        """Once unloaded, it cannot tell when cells run, so it ends the import that is under way."""
        is_idle = not self._cells and time.monotonic() - self._idle_since >= _QUIET_SECONDS
        return is_idle or self.unloaded.is_set()

    def _work(self) -> None:
        while not self._may_go_on():
            self.unloaded.wait(_QUIET_SECONDS / 4)
        with _one_at_a_time, ExitStack() as undo:
            atexit.register(self._pause_for_good)
            undo.callback(atexit.unregister, self._pause_for_good)
            undo.callback(self._paused.set)
            while need := self._due():
                with suppress(Exception):  # The cell meets the same fault, and reports it.
                    self._warm_up(need)
                if self._due() == need:
                    _warm.add(need)

    def _warm_up(self, need: tuple[str, bool]) -> None:
        from truffle_magic.compat.importlib_bootstrap import PausingImports, can_pause_imports
        from truffle_magic.jupyter.warm_up.steps import take_steps

        if can_pause_imports():
            imports = PausingImports(self._may_go_on, self._paused)
            take_steps(self._session.shell, *need, imports, lambda: self._due() == need)

    def _pause_for_good(self) -> None:
        """At exit, a thread that Python ends inside an extension module can crash the process."""
        self._cells = 1
        self._paused.wait(_SECONDS_TO_PAUSE)
