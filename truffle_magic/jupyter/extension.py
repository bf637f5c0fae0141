"""``%load_ext truffle_magic``, and taking it all out again."""

import sys
from contextlib import ExitStack
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat import ipykernel
from truffle_magic.jupyter.companion.link import linked
from truffle_magic.jupyter.hooks.all_cells import following_the_setting
from truffle_magic.jupyter.hooks.warm_up import warming_up
from truffle_magic.jupyter.magics.completion import matcher_hook
from truffle_magic.jupyter.magics.entry import TruffleMagics, cell_is_running
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.toolbar import Toolbar
from truffle_magic.jupyter.views.clicks import take_message


def load_ipython_extension(shell: InteractiveShell) -> None:
    unload_ipython_extension(shell)
    with ExitStack() as undo:  # So that it loads whole or not at all.
        settings = Truffle.of(shell)
        magics = TruffleMagics(shell, settings)
        session = magics.session
        if colabs := shell.find_cell_magic("shell"):
            undo.callback(shell.magics_manager.magics["cell"].setdefault, "shell", colabs)
        shell.register_magics(magics)
        undo.callback(_unregister, shell, magics)
        hooks: list[tuple[Any, object]] = [
            (shell.configurables, settings),
            # First, or IPython's own clean-up would strip ">>> " from a prompt.
            (shell.input_transformers_cleanup, magics.rewrite),
            matcher_hook(session),
        ]
        for registry, entry in hooks:
            registry.insert(0, entry)
            undo.callback(registry.remove, entry)
        undo.enter_context(session.record.following())
        if kernel := ipykernel.kernel_of(shell):
            ipykernel.probe(kernel)
            undo.enter_context(session.log.following(kernel.session))
            toolbar = Toolbar(kernel, settings)
            undo.enter_context(toolbar.taking_messages())
            undo.enter_context(linked(shell, kernel, toolbar, settings, lambda: session.pages))
            undo.enter_context(session.runner.serving(kernel, in_a_cell=cell_is_running()))
            undo.enter_context(ipykernel.early_interrupts(kernel, magics.early_handler))
            undo.enter_context(ipykernel.intercepted_messages(kernel, take_message))
        undo.enter_context(following_the_setting(shell, settings))
        undo.enter_context(warming_up(session, in_a_cell=cell_is_running()))
        session.cleanup.push(undo.pop_all())
    for fault in settings.faults.values():
        print(fault, file=sys.stderr)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    if magics := shell.magics_manager.registry.get(TruffleMagics.__name__):
        magics.session.close()


def _unregister(shell: InteractiveShell, magics: TruffleMagics) -> None:
    manager = shell.magics_manager
    for kind, table in magics.magics.items():
        for name, method in table.items():
            if manager.magics[kind].get(name) == method:
                del manager.magics[kind][name]
    del manager.registry[type(magics).__name__]
    shell.configurables.remove(magics)  # type: ignore[arg-type]
