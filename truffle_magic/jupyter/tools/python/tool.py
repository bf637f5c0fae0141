"""One call of the `python` tool, from its start to its result or its stop."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell

from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.result import Display, Result
from truffle_magic.core.tool import AnyTool, Call, with_traits
from truffle_magic.core.traits import Look, Traits
from truffle_magic.display.bundles import kind_of, storable, storable_metadata
from truffle_magic.jupyter.escapes.shell import keeping_commands
from truffle_magic.jupyter.modules import Modules
from truffle_magic.jupyter.settings import Truffle
from truffle_magic.jupyter.tools.python.containment import Carried, carrying, contained
from truffle_magic.jupyter.tools.python.evaluate import evaluate, short_traceback
from truffle_magic.jupyter.tools.python.figures import draw_open_figures
from truffle_magic.jupyter.tools.python.magics import (
    as_python,
    autoreloading,
    hosting_magics,
    sparing_underscores,
)
from truffle_magic.jupyter.tools.python.tables import noting_hidden_columns
from truffle_magic.jupyter.undo.changes import Changes, Record
from truffle_magic.jupyter.views.capture import Capture
from truffle_magic.jupyter.views.captured import Captured
from truffle_magic.notebook.outputs import with_images
from truffle_magic.stop.children import Children
from truffle_magic.stop.tasks import cancelling_tasks
from truffle_magic.stop.user_code import MODEL_CODE, user_code

_TRAITS = Traits(
    changes="variables",
    runs="python",
    made_per_turn=True,
    look=Look(source="code", language="python"),
    instructions="The python tool runs in the user's live notebook, where their variables took "
    "long to make, so use them as they are. Prefer new names to overwriting theirs, and never "
    "load their data again or change it in place unless asked.",
)


def python_tool(
    shell: InteractiveShell,
    settings: Truffle,
    children: Children,
    capture: Capture,
    changes: Changes,
    carried: Carried,
    modules: Modules,
    reloads: Callable[[], bool],
) -> AnyTool:
    modules.note_imported()

    @with_traits(_TRAITS)
    async def python(code: str, *, signal: AbortSignal, call: Call) -> Result:
        """Run Python in the user's notebook. Returns prints, the last value and figures.

        Start long or crash-prone work with the line %%job, to run it in its own process.
        """

        def reload() -> None:
            if reloads():
                call.notes += modules.reload_changed()

        async with call.change_lock:
            signal.raise_if_aborted()
            captured = Captured(call.limits)
            call.report(captured.snapshot)
            with (
                changes.running(code) as record,
                sparing_underscores(shell.user_ns),
                keeping_commands(shell, settings),
                hosting_magics(shell),
                children.owning() as owner,
                capture.into(captured, owner),
                cancelling_tasks(owner, shell.user_global_ns),
                contained(shell, owner),
                carrying(carried),
                noting_hidden_columns(owner, call.limits) as tables,
            ):
                record.failed = True  # Until it has ended well, since a stop raises.
                try:
                    failure = await _run(code, shell, captured, signal, record, reload)
                finally:
                    modules.note_imported()
                    record.shown += map(kind_of, captured.displays())
                record.failed = bool(failure) or signal.aborted
            signal.raise_if_aborted()
        if failure:
            captured.display(Display({"text/plain": failure}, kind="error"))
        result = captured.snapshot()
        # Warnings print the file name, and recordings hold it in this shorter form.
        text = result.text.replace(MODEL_CODE, "<python-")
        result = replace(result, text=text, failed=bool(failure), notes=tuple(record.notes))
        return tables.widened(with_images(result, call.limits))

    return python


async def _run(
    code: str,
    shell: InteractiveShell,
    captured: Captured,
    signal: AbortSignal,
    record: Record,
    reload: Callable[[], None],
) -> str:
    """Returns the report of its error, if it had one."""
    failure, formatter = "", shell.display_formatter

    def count() -> None:
        record.finished += 1

    try:
        with user_code():
            try:
                source = as_python(shell, code)
                with autoreloading(shell, code, source):
                    reload()
                    value = await evaluate(shell, code, source, signal, count)
                if ".system(" in source and (status := shell.user_ns.get("_exit_code")):
                    captured.write(f"[exit status {status}]\n")  # A model cannot see it fail.
                if value is not None and formatter and (shown := formatter.format(value))[0]:
                    captured.display(
                        Display(storable(shown[0]), storable_metadata(shown[1]), "value")
                    )
            except (Exception, SystemExit) as error:
                signal.raise_if_aborted()
                failure = short_traceback(error)
            draw_open_figures(shell)
    except BaseException as error:
        task = asyncio.current_task()
        if signal.aborted or (task and task.cancelling()):
            raise Aborted(signal.reason) from None
        return short_traceback(error)  # The code's own KeyboardInterrupt or CancelledError.
    return failure
