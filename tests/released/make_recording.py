"""Records every built-in tool on ordinary input: ``python -m tests.released.make_recording FILE``.

Run it with a release installed, to add that release's file. The files of earlier ones never change.
"""

import sys
import tempfile
from pathlib import Path

from tests.released.project import TRAIN, enter_project
from tests.support.kernel import Kernel
from tests.support.model import ModelServer, call


def edit(path, *pairs, **options):
    edits = [{"old_text": old, "new_text": new} for old, new in pairs]
    return call("edit", path=path, edits=edits, **options)


def each(name, argument, *values):
    return [call(name, {argument: value}) for value in values]


TEXTS = ["src/train.py", "README.md", "Zebra.txt", "empty.txt", "windows.txt", "utf16.txt"]
GLOBS = ["*.py", "*.{csv,md}", "src/**/*.py", "src/*.py", "io?.py", "io[12].py", "**/util/*"]

# The calls of each prompt, which starts in a fresh project.
TURNS = {
    "read text": [
        *each("read", "path", *TEXTS, "latin.txt", "blob.bin", "pixel.png"),
        call("read", path="latin.txt", encoding="windows-1252"),
        call("read", path="src/train.py", offset=9, limit=3),
        call("read", path="src/train.py", offset=27),
    ],
    "read long files": [
        *each("read", "path", "long/lines.txt", "long/wide.txt"),
        call("read", path="long/lines.txt", offset=2_490),
    ],
    "read a notebook": [
        call("read", path="analysis.ipynb"),
        call("read", path="analysis.ipynb", offset=4, limit=5),
    ],
    "ls": [call("ls"), *each("ls", "path", "src", "data/raw")],
    "find by glob": [
        *each("find", "pattern", *GLOBS, "*.nothing"),
        call("find", pattern="*.py", path="src/util"),
    ],
    "find what is ignored": [
        *each("find", "pattern", "*", "*.log", "secret.txt", "build/*.py", "data/raw/*.csv"),
        call("find", pattern="*", path="build"),
    ],
    "grep": [
        *each("grep", "pattern", "TODO", r"^def \w+\(", "load|save", "needle", "absent"),
        call("grep", pattern="todo", ignore_case=True, glob="*.md"),
        call("grep", pattern="(0.1)", literal=True),
        call("grep", pattern="loss", path="src/train.py", context=1),
        call("grep", pattern="^def", path="src", context=2),
        call("grep", pattern="total", glob="*.ipynb"),
        call("grep", pattern="TODO", path="build"),
        call("grep", pattern="1", path="long/lines.txt"),
    ],
    "write": [
        call("write", path="new/deep/a.txt", content="é\nb\n"),
        call("write", path="src/train.py", content=TRAIN.replace("0.1", "0.2")),
        call("write", path="nothing.txt", content=""),
        call("bash", command="cat new/deep/a.txt nothing.txt src/train.py"),
    ],
    "edit": [
        edit("src/train.py", ("RATE = 0.1", "RATE = 0.01")),
        edit("src/train.py", ("import csv\n", "import csv\nimport sys\n"), ("0.5", "0.9")),
        edit("src/train.py", ("        print(epoch, loss)\n", "")),
        edit("src/train.py", ("def score", "def check(rows):\n    assert rows\n\n\ndef score")),
        edit("src/train.py", ("EPOCHS = 3", "EPOCHS = 9"), ("def load(path)", "def load(path=0)")),
        edit("src/util/io1.py", ("def load():\n    pass\n", "def load():\n    return 1\n")),
        edit("Zebra.txt", ("no line", "still no line")),
        edit("windows.txt", ("one\ntwo", "one\nand a half\ntwo")),
        edit("latin.txt", ("café", "thé"), encoding="windows-1252"),
        edit("analysis.ipynb", ("total = 42", "total = 43")),
        edit("long/lines.txt", ("\n1234\n", "\nmiddle\n")),
        call("bash", command="cksum src/train.py Zebra.txt windows.txt latin.txt analysis.ipynb"),
    ],
    "make ordinary mistakes": [
        *each("read", "path", "missing.txt", "src"),
        call("read", path="README.md", offset=99),
        *each("ls", "path", "missing", "README.md"),
        call("find", pattern="*", path="missing"),
        call("grep", pattern="("),
        call("write", path="src", content="x"),
        edit("src/train.py", ("absent", "x")),
        edit("src/train.py", ("loss", "cost")),
        edit("missing.txt", ("a", "b")),
        call("read"),
    ],
    "bash": [
        *each("bash", "command", "echo out; echo error >&2", "true", "echo half; exit 3", "pwd"),
        call("bash", command=r"printf '\033[31mred\033[0m\n10%%\r100%%\n'"),
        call("bash", command="seq 2500"),
        call("bash", command="sleep 300", timeout=0.1),
    ],
    "python": [
        *each("python", "code", "x = 6", "print('a', x); x * 7", "{'a': [1, 2]}", "object()"),
        call("python", code="import sys; print('careful', file=sys.stderr)"),
        call("python", code="raise ValueError('no rows')"),
        call("python", code="from IPython.display import Image\nImage('pixel.png')"),
        call("python", code="for n in range(2500): print(n)"),
    ],
    "delegate": [call("agent", task="Count the rows")],
    # Last, since its settings stay.
    "reach small limits": [
        call("ls"),
        call("find", pattern="*.py"),
        call("grep", pattern="loss", path="src/train.py"),
        call("read", path="src/train.py"),
        edit("src/train.py", ("0.1", "0.2"), ("0.5", "0.6")),
        call("bash", command="seq 30"),
    ],
}


def record(kernel, model, prompt):
    model.reply(*TURNS[prompt])
    if prompt == "delegate":
        model.reply(call("read", path="data/train.csv"), call("find", pattern="*.csv"))
        model.reply("There are two rows.")
    model.reply("Done.")
    cell = kernel.run(f"%%agent\n{prompt}")
    assert cell.status == "ok", cell


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        env = model.env | {"JUPYTER_DATA_DIR": folder, "TRUFFLE_MODEL": "openai-chat:scripted"}
        with Kernel(env=env, cwd=folder) as kernel:
            kernel.run_silently(f"%truffle record {Path(sys.argv[1]).resolve()} --results")
            for number, prompt in enumerate(TURNS):
                enter_project(kernel, Path(folder, str(number)), prompt)
                record(kernel, model, prompt)
