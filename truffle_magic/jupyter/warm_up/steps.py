"""What the first ``%%agent`` cell would otherwise wait for."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module

from truffle_magic.compat.importlib_bootstrap import PausingImports
from truffle_magic.compat.ipykernel import hears_clicks, kernel_of

_OURS = (
    "stop.interrupts",
    "jupyter.magics.agent_cell",
    "models.connect",
    "agent.answer",
    "agent.loop",
    "process.kept.directory",
    "store.journal",
    "store.saved",
)


def take_steps(
    shell: object, kind: str, mcp: bool, imports: PausingImports, is_wanted: Callable[[], bool]
) -> None:
    def step(work: Callable[[], object], *, only_imports: bool = False) -> None:
        if not is_wanted():
            return
        imports.give_way()
        with suppress(Exception):  # The cell meets the same fault, and reports it.
            if is_wanted():
                imports.run(work) if only_imports else work()

    def load(*modules: str) -> None:
        for module in modules:
            step(partial(import_module, module), only_imports=True)

    load("truffle_magic.models.library_warnings")
    from truffle_magic.models.library_warnings import warnings_as_notices

    with warnings_as_notices(lambda _: None):
        load(*(f"truffle_magic.{name}" for name in _OURS), "markdown_it")
        load(*["ipywidgets"] * hears_clicks(kernel_of(shell)))
        load("truffle_magic.models.rehearsal")
        if not is_wanted():
            return
        from truffle_magic.models import rehearsal

        step(partial(rehearsal.import_provider, kind), only_imports=True)
        step(_import_tools, only_imports=True)
        step(partial(rehearsal.build_a_client, kind))
        for work in (rehearsal.load_prices, _describe_tools, _encode_a_message):
            step(work)
        load(*["truffle_magic.tools.mcp.tools"] * mcp)


def _import_tools() -> None:
    from truffle_magic.tools import built_in_tools

    built_in_tools()


def _describe_tools() -> None:
    from truffle_magic.agent.schema import definition_of
    from truffle_magic.tools import built_in_tools

    for tool in built_in_tools().values():
        definition_of(tool)


def _encode_a_message() -> None:
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    ModelMessagesTypeAdapter.dump_python([])
