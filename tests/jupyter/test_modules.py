"""A module that has been edited since the kernel imported it."""

import json

import pytest

from tests.store.support import RECORD, REPLAY, start_afresh
from tests.support.model import call

SOURCE = """\
SCALE = 2
def double(x): return x * SCALE
class Model:
    def score(self): return 'old'
"""
USE = call("python", code="double(5), helpers.double(5), fitted.score(), fitted.weights")


@pytest.fixture
def turn(kernel, model, tmp_path):
    def turn(*calls):
        model.reply(*calls)
        model.reply("Done.")
        assert kernel.run("%%agent\nGo").status == "ok"
        return model.requests[-1].results[-1]

    (tmp_path / "helpers.py").write_text(SOURCE)
    kernel.run(
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "import helpers\nfrom helpers import SCALE, Model, double\n"
        "fitted = Model(); fitted.weights = helpers.loaded = [1]"
    )
    yield turn
    kernel.run_silently("import sys; del sys.modules['helpers'], sys.path[0]")


def edit(*pairs):
    return call("edit", path="helpers.py", edits=[{"old_text": a, "new_text": b} for a, b in pairs])


def test_new_code_runs_variables_survive_and_undo_brings_the_old_code_back(kernel, turn):
    assert turn(edit(("= 2", "= 3"), ("old", "new")), USE) == (
        "(15, 15, 'new', [1])\n[Reloaded helpers, since its file has changed. "
        "Import SCALE from it again to get what it now holds.]"
    )
    assert kernel.value("SCALE, helpers.loaded, isinstance(fitted, helpers.Model)") == (
        2,
        [1],
        True,
    )
    assert "Reloaded helpers" in kernel.run("%truffle undo").text
    assert kernel.value("double(5), fitted.score()") == (10, "old")
    kernel.run("%truffle redo")
    assert turn(USE) == "(15, 15, 'new', [1])"


def test_broken_edit_keeps_the_old_code_and_is_named_until_it_is_mended(turn):
    turn(call("bash", command="echo 'SCALE = 9; nope' >> helpers.py"))
    for _ in range(2):
        assert turn(USE).startswith("(10, 10, 'old', [1])\n[Reloading helpers failed")
    assert turn(edit(("; nope", "")), USE).startswith("(45, 45, 'old', [1])\n[Reloaded")


@pytest.mark.full
def test_replay_reloads_only_where_the_recording_did(kernel, turn, tmp_path):
    kernel.run_silently(RECORD)
    turn(edit(("= 2", "= 3")), call("python", code="got = helpers.double(5)"))
    [file] = tmp_path.glob("*.jsonl")
    *steps, end = file.read_text().splitlines()
    untraced = json.dumps({"type": "end", "outcome": "success"})
    for last, got in ((end, 15), (untraced, 10)):
        file.write_text("\n".join([*steps, last, ""]))
        (tmp_path / "helpers.py").write_text(SOURCE)
        start_afresh(kernel, REPLAY)
        kernel.run("import importlib, helpers; importlib.reload(helpers); got = None")
        assert kernel.run("%%agent\nGo").status == "ok"
        assert kernel.value("got") == got
