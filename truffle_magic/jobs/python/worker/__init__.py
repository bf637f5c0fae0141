"""What runs in a Python job's process. It goes with each job, so it needs no truffle_magic there.

Any Python 3 must be able to read this file, so that another version can say what is wrong.
"""

import gc
import json
import os
import sys
from importlib.util import find_spec

FILES = "TRUFFLE_FILES"
"""The variable that names the job's folder, wherever it runs."""
IN, OUT = "in", "out"
TASK, RESULT = "task.json", "result.json"
DISPLAY, CLEARED = "display", "output cleared"
VERSION = 1
PYTHON = ".".join(map(str, sys.version_info[:2]))


def main() -> None:
    folder = os.environ.pop(FILES)  # A job that this one starts has its own.
    with open(os.path.join(folder, IN, TASK), encoding="utf-8") as file:
        task = json.load(file)
    sys.path[:] = task["path"] or sys.path[1:]
    inputs, out = os.path.join(folder, IN), os.path.join(folder, OUT)
    problem = _unfit(task["python"], task["packages"])
    if problem:
        write_json(os.path.join(out, RESULT), {"version": VERSION, "problem": problem})
        sys.exit(126)
    gc.disable()  # Until `run` has imported all, none of which is garbage.
    from .run import run

    sys.exit(run(task, inputs, out))


def write_json(path: str, content: object) -> None:
    """The file appears whole, or not at all."""
    with open(draft_of(path), "w", encoding="utf-8") as file:
        json.dump(content, file, default=str)
    os.replace(draft_of(path), path)


def draft_of(path: str) -> str:
    """A name with a dot is not sent back."""
    folder, name = os.path.split(path)
    return os.path.join(folder, "." + name)


def _unfit(wanted: str, packages: "list[str]") -> str:
    there = "The job's Python, " + sys.executable + ", "
    if wanted != PYTHON:
        return there + "is " + PYTHON + ", and code from " + wanted + " cannot run in it."
    missing = [name for name in packages if not find_spec(name)]
    return there + "lacks " + ", ".join(missing) + "." if missing else ""
