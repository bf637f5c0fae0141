"""``Truffle.all_cells``: our stop for cells that were not written for it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.jupyter.settings import Truffle


@contextmanager
def following_the_setting(shell: InteractiveShell, settings: Truffle) -> Iterator[None]:
    with ExitStack() as undo:

        def follow(change: object = None) -> None:
            undo.close()
            if settings.all_cells:
                _take_over(shell, settings, undo)

        settings.observe(follow, "all_cells")
        try:
            follow()
            yield
        finally:
            settings.unobserve(follow, "all_cells")


def _take_over(shell: InteractiveShell, settings: Truffle, undo: ExitStack) -> None:
    """Its imports are here, so that a notebook without the setting pays for none of them."""
    from truffle_magic.jupyter.escapes.shell import keeping_commands
    from truffle_magic.jupyter.hooks.plain_cells import scoping_cells

    undo.enter_context(scoping_cells(shell, settings))
    undo.enter_context(keeping_commands(shell, settings))
