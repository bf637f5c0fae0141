"""The tasks, which a model wrote. Each file under tasks/ holds one kind, from easy to hard.

The split was fixed before any model ran: the tasks of a kind go to the two halves in turn.
Never tune on a held-out task, and never move a task to the other half.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

_HERE = Path(__file__).parent
_CHECKING = "__import__('sys').modules['score_checking']"
_LOAD_CHECKING = f"""
import importlib.util, sys
if "score_checking" not in sys.modules:
    spec = importlib.util.spec_from_file_location("score_checking", {str(_HERE / "checking.py")!r})
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
"""


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    split: str
    prompt: str
    cells: list[str]
    """What the user ran before the prompt."""
    check: str
    """Assertions on the kernel's variables, with the helpers of checking.py."""
    solution: str
    files: dict[str, str] = field(default_factory=dict)
    script: str = ""
    """The file to repair. A solution is then its new text, and otherwise a cell."""

    def prepare(self, kernel, folder):
        """Returns the user's cells, as they ran."""
        for name, text in self.files.items():
            (folder / name).write_text(text)
        kernel.run_silently(f"exec({_LOAD_CHECKING!r}, {{}})")
        if self.kind == "plot":
            kernel.run_silently(f"{_CHECKING}.watch_figures()")
        return [kernel.run(code, f"c{n}a7f2") for n, code in enumerate(self.cells, 1)]

    def apply(self, code, kernel, folder):
        if self.script:
            (folder / self.script).write_text(code)
        else:
            kernel.run(code, allow_stdin=False)

    def fault(self, kernel):
        """Why the task is not done, or nothing."""
        return kernel.value(f"{_CHECKING}.fault({self.check!r}, globals())")


TASKS = [
    Task(name, path.stem, **fields)
    for path in sorted(_HERE.glob("tasks/*.toml"))
    for name, fields in tomllib.loads(path.read_text()).items()
]
