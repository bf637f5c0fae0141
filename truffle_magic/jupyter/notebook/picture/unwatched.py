"""The last cells before ``%load_ext``. IPython's history has their prints and results."""

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.compat.ipython import past_outputs
from truffle_magic.jupyter.notebook.watch import CellExecution

_CELLS = 5


def unwatched(shell: InteractiveShell, first_watched: int | None) -> list[CellExecution]:
    end = first_watched or shell.execution_count + 1
    history = past_outputs(shell)
    executions = []
    for count in range(max(end - _CELLS, 1), end):
        if type(source := shell.user_ns.get(f"_i{count}")) is str:
            execution = CellExecution(None, source, count)
            execution.time = execution.first_time = 0
            for output in history.get(count, ()):
                if "stream" in output.bundle:
                    text = "".join(output.bundle["stream"])
                    execution.add("stream", {"name": output.output_type, "text": text})
                else:
                    execution.add("display_data", {"data": output.bundle})
            executions.append(execution)
    return executions
