"""Gets a call's figures drawn, and to the model."""

import sys

from IPython.core.interactiveshell import InteractiveShell


def draw_open_figures(shell: InteractiveShell) -> None:
    """As the end of a cell does, where the inline backend is in use."""
    backend = sys.modules.get("matplotlib_inline.backend_inline")
    if backend and backend.flush_figures in shell.events.callbacks["post_execute"]:
        backend.flush_figures()
