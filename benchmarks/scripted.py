"""Requests and tokens for everyday tasks, beside the first release. The model is scripted."""

import json
import re
import subprocess
from dataclasses import dataclass

from benchmarks.installs import ROOT
from benchmarks.rows import Row, at_most, times
from tests.support.model import call
from tests.support.saved_notebooks import code_cell, write_notebook

RELEASE = "2f3c413"
BYTES_PER_TOKEN = 4
TABLE = "import pandas as pd\ndf = pd.DataFrame({f'c{n}': range(5_000) for n in range(40)})"
FIXED = "df.c1.sum() / 100"
PLOT = "df.c1.plot();"
MODELS = ["a", "b", "c"]


@dataclass
class Task:
    """A path is a list of replies. A reply lists calls, or makes them from the last result."""

    name: str
    cell: str
    evidence: str
    """What the last result must hold, so that the model could answer."""
    now: list
    released: list
    """The shortest path that the release's tools allow."""
    released_plainly: list | None = None
    """The path of a model that first makes the calls of `now`, and then mends what they lack."""


def python(code):
    return call("python", code=code)


def notebook(action, **arguments):
    return call("notebook", action=action, **arguments)


def run_the_new_cell(result):
    return [notebook("run", cell=re.search(r"cell (\w+)\.$", result)[1])]


DESCRIBE, DESCRIBE_ALL = python("df.describe()"), python("print(df.describe().to_string())")
READ = call("read", path="sales.csv")
COUNT = call("bash", command="wc -l sales.csv")
EDIT = call("edit", path="rates.py", edits=[{"old_text": "0.2", "new_text": "0.25"}])
CALL, RELOAD = (
    python("rates.tax(100)"),
    python("import importlib; importlib.reload(rates).tax(100)"),
)
STARTS = [call("jobs", action="start", job=n, command=f"echo {n} scores 0.9") for n in MODELS]
TASKS = [
    Task(
        "fix a cell",
        "df.c1.sum() / hundred",
        "124975",
        [[notebook("replace", cell="above", source=FIXED, run=True)]],
        [[notebook("replace", cell="above", source=FIXED), notebook("run", cell="above")]],
    ),
    Task(
        "add a plot",
        "%matplotlib inline",
        "The cell ran.",
        [[notebook("insert", source=PLOT, run=True)]],
        [[notebook("insert", source=PLOT)], run_the_new_cell],
    ),
    Task(
        "look at a wide table",
        "df.shape",
        "c20",
        [[DESCRIBE]],
        [[DESCRIBE_ALL]],
        [[DESCRIBE], [DESCRIBE_ALL]],
    ),
    Task(
        "read a big CSV",
        "df.to_csv('sales.csv')",
        "5,?001",
        [[READ]],
        [[call("read", path="sales.csv", limit=11), COUNT]],
        [[READ], [COUNT]],
    ),
    Task(
        "edit a module and call it",
        "open('rates.py', 'w').write('def tax(x): return x * 0.2')\nimport rates",
        "^25.0",
        [[EDIT, CALL]],
        [[EDIT, RELOAD]],
        [[EDIT, CALL], [RELOAD]],
    ),
    Task(
        "train three and compare",
        "df.shape",
        "c scores 0.9",
        [[*STARTS, call("jobs", action="wait", job=",".join(MODELS))]],
        [[*STARTS, *(call("jobs", action="wait", job=name) for name in MODELS)]],
    ),
]


def measure(bench):
    source = bench.folder / "release"
    source.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "truffle_magic"], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=source, check=True)
    ours, theirs = _kernel(bench, "a", ROOT), _kernel(bench, "b", source)

    first, before = (_sizes(bench, kernel, [])[0] for kernel in (ours, theirs))
    work = "the first request in an empty notebook"
    yield Row(work, first, "the release", before, at_most(7_200), unit="B")
    for task in TASKS:
        now = _attempt(bench, ours, task, task.now)
        paths = {"shortest path": task.released, "plain calls first": task.released_plainly}
        for name, path in paths.items():
            if path:
                then, against = _attempt(bench, theirs, task, path), f"the release, {name}"
                work = f"{task.name}, scripted"
                yield Row(f"{work}: requests", len(now), against, len(then), times(1), unit="")
                tokens = [sum(sizes) / BYTES_PER_TOKEN for sizes in (now, then)]
                yield Row(f"{work}: tokens sent, estimated", tokens[0], against, tokens[1], unit="")


def _kernel(bench, name, source):
    (folder := bench.folder / name).mkdir()
    kernel = bench.kernel(cwd=folder, env={"PYTHONPATH": str(source)})
    assert kernel.value("__import__('truffle_magic').__file__").startswith(str(source))
    return kernel


def _attempt(bench, kernel, task, path):
    saved = kernel.value("__import__('os').path.abspath('analysis.ipynb')")
    cells = {"table": TABLE, "last": task.cell, "own": "%%agent\nGo"}
    write_notebook(bench.folder / saved, [code_cell(*each) for each in cells.items()])
    kernel.run_silently(f"__vsc_ipynb_file__ = {saved!r}")
    kernel.run_silently("__import__('sys').modules.pop('rates', None)")
    for name in ("table", "last"):
        kernel.run(cells[name], name)
    sizes = _sizes(bench, kernel, path)
    assert re.search(task.evidence, result := bench.model.requests[-1].results[-1]), result
    return sizes


def _sizes(bench, kernel, path):
    """Of the requests of one turn."""
    replies = iter([*path, ["Done."]])

    def respond(request):
        reply = next(replies)
        return reply(request.results[-1]) if callable(reply) else reply

    bench.script(kernel)
    bench.model.respond = respond
    cell = kernel.run("%%agent\nGo", "own", timeout=300)
    assert cell.status == "ok", cell
    return [len(json.dumps(request.body).encode()) for request in bench.model.requests]
