"""Fixtures for turns and commands in a kernel."""

import pytest

from tests.support.model import call
from tests.support.saved_notebooks import write_notebook
from tests.support.trees import Marker

CHECKPOINTING = """
import os, time
try:
    print("training")
    time.sleep(300)
except KeyboardInterrupt:
    print("saving")
    while not os.path.exists("may-finish"):
        time.sleep(0.01)
    open("checkpoint", "w").write("whole")
"""


@pytest.fixture
def marker():
    marker = Marker()
    yield marker
    assert marker.survivors() == []


@pytest.fixture
def train(tmp_path):
    """A command that handles SIGINT by saving a checkpoint, once the file may-finish exists."""
    (tmp_path / "train.py").write_text(CHECKPOINTING)
    return "python train.py"


@pytest.fixture
def run_python(kernel, model):
    """Has the model run each piece of code in one turn. The cell gains their `results`."""

    def run_python(*pieces, line=""):
        model.reply(*(call("python", code=code) for code in pieces))
        model.reply("Done.")
        cell = kernel.run(f"%%agent {line}\nGo")
        assert cell.status == "ok", cell
        cell.results = model.requests[-1].results[-len(pieces) :]
        return cell

    return run_python


@pytest.fixture
def told(kernel, model):
    """Sends a prompt, and returns what went with it."""

    def told(prompt="Go", cell_id=None):
        model.reply("ok")
        assert kernel.run(f"%%agent\n{prompt}", cell_id).status == "ok"
        messages = model.requests[-1].messages
        start = max((n + 1 for n, m in enumerate(messages) if m.role == "assistant"), default=0)
        text = "\n".join(message.text for message in messages[start:])
        assert text.endswith(prompt)
        return text.removesuffix(prompt).strip()

    return told


@pytest.fixture
def save_notebook(kernel, tmp_path):
    """Saves these cells as the notebook that Jupyter Server says the kernel belongs to."""
    path = tmp_path / "analysis.ipynb"
    kernel.run_silently(f"__import__('os').environ['JPY_SESSION_NAME'] = {str(path)!r}")
    return lambda *cells: write_notebook(path, cells)
