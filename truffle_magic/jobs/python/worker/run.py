"""Loads a job's inputs, runs its cell or its function, and saves what came of that."""

import gc
import io
import linecache
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from . import RESULT, VERSION, module_state, values, write_json
from .pickling import digest, is_definition, notebook

CALLED, RETURNED, RAISED = "the function", "its result", "its error"
ARGUMENT = "argument "
"""Before a position or a keyword. No variable can have one of these names."""


def run(task: dict[str, Any], folder: str, out: str) -> int:
    """Returns the exit status."""
    cell = None
    if "cell" in task:
        from .cell import Cell

        cell = Cell(task["cell"], task["modules"], out)  # First: it makes the job's namespace.
    gc.freeze()
    gc.enable()
    for name in [*task["modules"], *(task["state"].keys() & task["imports"])]:
        with suppress(ImportError):  # Some exist only once their package has been imported.
            import_module(name)
    for filename, lines in task["sources"].items():
        linecache.cache[filename] = 0, None, lines, filename
    inputs, lost = values.read(folder, task["files"])
    for name, why in lost.items():
        problem = f"The job's Python, {sys.executable}, cannot load {name}: {why}."
        write_json(os.path.join(out, RESULT), {"version": VERSION, "problem": problem})
        return 126
    notebook().update({name: value for name, value in inputs.items() if name.isidentifier()})
    known = {id(value): name for name, value in inputs.items() if is_definition(name, value)}
    module_state.restore(task["state"])
    generators = module_state.capture(task["state"].keys() & module_state.GENERATORS)
    facts: dict[str, Any] = {"version": VERSION}
    if cell:
        before, wanted = notebook().copy(), task["out"]
        digests = {} if wanted else {name: _digest(value) for name, value in inputs.items()}
        with _stoppable():
            cell.run()
        error, after = cell.error, cell.variables()
        same = [name for name in digests if name in after and after[name] is before[name]]
        changed = [name for name in same if _digest(after[name]) != digests[name]]
        known = {key: name for key, name in known.items() if name not in changed}
        assigned = [name for name in after if name not in before or after[name] is not before[name]]
        assigned += [name for name in task["assigns"] if name in same and not error]
        results = {name: after[name] for name in wanted or assigned + changed if name in after}
        deleted = [name for name in inputs if name not in after and not wanted]
        facts |= {"changed": changed, "deleted": deleted}
        facts["state"] = dict(module_state.capture(generators).items() - generators.items())
    else:
        error, results = _call(inputs)
    if error:
        facts["error"] = traceback.format_exception_only(error)[0].strip()
        if isinstance(error, SyntaxError):
            facts["error"] = f"SyntaxError: {error}"
    _save(results, values.Groups(known), facts, out, durable=task["durable"])
    return 130 if isinstance(error, KeyboardInterrupt) else 1 if error else 0


def _call(inputs: dict[str, Any]) -> tuple[BaseException | None, dict[str, Any]]:
    given = {n.removeprefix(ARGUMENT): v for n, v in inputs.items() if n.startswith(ARGUMENT)}
    positions = sorted((name for name in given if name.isdigit()), key=int)
    arguments = [given.pop(name) for name in positions]
    try:
        with _stoppable():
            return None, {RETURNED: inputs[CALLED](*arguments, **given)}
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        print(text, end="", file=sys.stderr)
        error.add_note(f"In the job:\n{text.rstrip()}")
        return error, {RAISED: error}


@contextmanager
def _stoppable() -> Iterator[None]:
    """Slurm's time limit comes as SIGTERM. Afterwards, only a kill cuts the saving short."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    try:
        yield
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)


def _digest(value: object) -> object:
    try:
        return digest(value)
    except Exception:  # It counts as changed, and saving it will say what is wrong.
        return object()


def _save(
    results: dict[str, Any], groups: values.Groups, facts: dict[str, Any], out: str, durable: bool
) -> None:
    """The list of files comes last, so a result that is cut short is no result."""
    files: list[values.Stored] = []
    lost: dict[str, str] = {}
    for name, value in results.items():
        try:
            if not (isinstance(value, io.IOBase) and value.closed):  # As `with open` leaves it.
                groups.add(name, value)
        except Exception as error:
            lost[name] = values.reason(error)
    reserve = os.path.join(out, ".reserve")  # Room for the list, should the values fill the disk.
    with suppress(OSError), open(reserve, "wb") as file:
        file.write(bytes(1 << 16))
    for n, group in enumerate(groups.smallest_first()):
        try:
            files.append(groups.write(group, os.path.join(out, f"{n}.pickle"), durable=durable))
        except Exception as error:
            lost |= dict.fromkeys(group.values, values.reason(error))
    with suppress(OSError):
        os.remove(reserve)
    write_json(os.path.join(out, RESULT), facts | {"files": files, "lost": lost})
