"""The tools that work in the kernel itself."""

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.run import Run
from truffle_magic.core.tool import AnyTool
from truffle_magic.files.change import open_notebooks
from truffle_magic.jupyter.notebook.cells.tool import NotebookTool
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.chat import Chat
from truffle_magic.jupyter.notebook.python.tool import python_tool
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.views.capture import Capture


def kernel_tools(
    shell: InteractiveShell,
    settings: Truffle,
    chat: Chat,
    run: Run,
    capture: Capture,
    changes: Changes,
) -> dict[str, AnyTool]:
    python = python_tool(shell, settings, run.children, capture, changes)
    cells = NotebookTool(shell, chat, run, changes, python)
    open_notebooks.set(cells.open_paths)
    return {tool.name: tool for tool in (python, cells.as_tool())}
