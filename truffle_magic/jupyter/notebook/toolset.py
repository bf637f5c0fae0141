"""The tools that work in the kernel itself."""

from typing import Protocol

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.agent.run import Run
from truffle_magic.core.tool import AnyTool
from truffle_magic.files.change import open_notebooks
from truffle_magic.jupyter.notebook.cells.tool import NotebookTool
from truffle_magic.jupyter.notebook.changes import Changes
from truffle_magic.jupyter.notebook.chat import Chat
from truffle_magic.jupyter.notebook.python.tool import python_tool
from truffle_magic.jupyter.view.capture import Capture


class Session(Protocol):
    """The real one imports this package."""

    @property
    def shell(self) -> InteractiveShell: ...

    @property
    def chat(self) -> Chat: ...


def kernel_tools(
    session: Session, run: Run, capture: Capture, changes: Changes
) -> dict[str, AnyTool]:
    python = python_tool(session.shell, run.children, capture, changes)
    cells = NotebookTool(session.shell, session.chat, run, changes, python)
    open_notebooks.set(cells.open_paths)
    return {tool.name: tool for tool in (python, cells.as_tool())}
