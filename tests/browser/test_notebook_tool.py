"""The agent changes and runs cells in the open page."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from playwright.sync_api import expect

from tests.support.kernelspec import kernel_environment
from tests.support.model import call
from tests.support.waiting import wait_until

pytestmark = pytest.mark.full

LOAD = "%load_ext truffle_magic"
BROKEN = "print('<i>mean</i>')\n6 / 0"
FIXED = "print('<i>mean</i>')\n6 / 2"


def tool(action, cell="", source=""):
    return call("notebook", action=action, cell=cell, source=source)


def cells(**sources):
    return [new_code_cell(source, id=name) for name, source in sources.items()]


def sources(notebook):
    return notebook.evaluate("[...panel.model.cells].map(cell => cell.sharedModel.getSource())")


def run(notebook, *indexes):
    for index in indexes:
        notebook.run(index)
        notebook.wait_idle()


def type_into(notebook, index, source):
    notebook.evaluate(f"panel.model.cells.get({index}).sharedModel.setSource({source!r})")


def test_cell_is_fixed_in_place_undone_and_never_overwritten(lab, model):
    rest = {"ask": "%%agent\nFix it", "undo": "%truffle undo", "spare": "'spare'"}
    notebook = lab.open(cells(load=f"{LOAD}\n%truffle record t.jsonl", mean=BROKEN, **rest))
    run(notebook, 0, 1, 4)
    before = sources(notebook)
    model.reply(tool("read", "mean"), tool("replace", "mean", FIXED), tool("run", "mean"))
    model.reply(tool("delete", "spare"), tool("insert", "undo", "%%markdown\n# Note<script>"))
    model.reply("Fixed.")
    run(notebook, 2)
    read, _, ran = model.requests[1].results
    assert "ZeroDivisionError" in read
    assert ran == "The cell ran.\n<i>mean</i>\n3.0"
    fixed = [before[0], FIXED, *before[2:4], "# Note<script>"]
    assert sources(notebook) == fixed
    expect(notebook.output(1)).to_contain_text("<i>mean</i>")
    expect(notebook.output(2)).to_contain_text("+6 / 2")
    assert not notebook.evaluate("panel.model.cells.get(1).isDirty")
    nbformat.validate(saved := notebook.save())
    assert [each.output_type for each in saved.cells[1].outputs] == ["stream", "execute_result"]
    assert saved.cells[1].execution_count == saved.cells[2].execution_count

    run(notebook, 3)
    assert sources(notebook) == before
    expect(notebook.output(1)).to_contain_text("ZeroDivisionError")
    expect(notebook.output(4)).to_contain_text("spare")

    type_into(notebook, 0, "%truffle replay --strict t.jsonl")
    model.reset()
    run(notebook, 0, 2)
    assert sources(notebook)[1:] == fixed[1:]
    type_into(notebook, 0, "%truffle replay t.jsonl")
    type_into(notebook, 1, "'mine'")
    run(notebook, 0, 2)
    assert sources(notebook)[1:] == ["'mine'", *fixed[2:]]

    type_into(notebook, 0, "%truffle replay off")
    type_into(notebook, 2, "%%agent --ask\nAgain")
    run(notebook, 0)
    model.reply(tool("replace", "mean", "'theirs'"))
    model.reply("Left.")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("+'theirs'")
    type_into(notebook, 1, "'typed meanwhile'")
    notebook.output(2).get_by_role("button", name="Allow", exact=True).click()
    notebook.wait_idle()
    assert "has changed since you saw it" in model.requests[-1].results[-1]
    assert sources(notebook)[1] == "'typed meanwhile'"


def state(notebook):
    """Of each cell but those that ask and undo: its id, type, source and outputs' text."""
    return [
        (
            each["id"],
            each["cell_type"],
            each["source"],
            [o["text"] for o in each.get("outputs", [])],
        )
        for each in notebook.evaluate("panel.model.toJSON().cells")
        if not each["source"].startswith("%")
    ]


def test_positions_mean_what_the_model_saw_while_the_user_moves_cells(lab, model):
    printing = {name: f"print('{name}')" for name in "abcdef"}
    notebook = lab.open(cells(load=LOAD, **printing, ask="%%agent\nGo"))
    model.reply(call("bash", command="until [ -e go ]; do sleep 0.05; done"))
    model.reply(
        *(tool("delete", place) for place in ("#2", "#3", "#4")),
        tool("replace", "#5", "print('D')"),
        tool("insert", "#5", "new"),
        tool("run", "#6"),
        tool("read", "above"),
        tool("read"),
    )
    model.reply(tool("delete", "#1"))
    model.reply("Done.")
    run(notebook, 0)
    notebook.run(7)
    model.wait_for_requests(1)
    notebook.evaluate("panel.model.sharedModel.moveCell(6, 1)")
    notebook.evaluate("void panel.model.sharedModel.insertCell(0, {cell_type: 'raw', source: 'x'})")
    (lab.folder / "go").touch()
    notebook.wait_idle()
    assert "print('f')" in model.requests[2].results[-2]
    assert sources(notebook)[:-1] == [LOAD, "print('f')", "print('D')", "new", "print('e')"]
    assert state(notebook)[-1][-1] == ["e\n"]


def test_changes_and_their_undo_and_redo_outlast_a_reload(lab, model):
    commands = cells(load=LOAD, ask="%%agent\nGo", undo="%truffle undo", redo="%truffle redo")
    printing = cells(fix="print(1)", prose="print(2)", spare="print(3)")
    notebook = lab.open([*commands, *printing, new_markdown_cell("# Old", id="text")])
    run(notebook, 0, 4, 5, 6)
    before = state(notebook)
    model.reply(
        tool("replace", "fix", "print(10)"),
        tool("run", "fix"),
        tool("replace", "prose", "%%markdown\n# Prose"),
        tool("delete", "spare"),
        tool("replace", "text", "print(40)"),
        tool("run", "text"),
        tool("insert", "fix", "new"),
    )
    model.reply("Done.")
    run(notebook, 1)
    after = state(notebook)
    assert [each[1:] for each in after] == [
        ("code", "print(10)", ["10\n"]),
        ("code", "new", []),
        ("markdown", "# Prose", []),
        ("code", "print(40)", ["40\n"]),
    ]
    notebook.reload()
    assert state(notebook) == after
    expect(notebook.output(1)).to_contain_text("Done.")
    for index, expected in [(2, before), (3, after), (2, before)]:
        run(notebook, index)
        assert state(notebook) == expected
        said = notebook.output(index).inner_text()
        assert (said.count("cell “print(10)” (id fix)"), said.count("Not ")) == (1, 0), said
        nbformat.validate(nbformat.read(notebook.path, as_version=4))
        notebook.reload()
        assert state(notebook) == expected
        assert notebook.evaluate("panel.model.cells.get(1).trusted")


def test_undo_gives_one_true_line_for_a_cell_that_it_cannot_restore_whole(lab, model):
    commands = cells(load=LOAD, ask="%%agent\nGo", undo="%truffle undo")
    notebook = lab.open([*commands, *cells(fix="print(1)", large="2")])
    huge = "{output_type: 'display_data', data: {'a/b': 'x'.repeat(9e6)}, metadata: {}}"
    notebook.evaluate(f"void panel.model.cells.get(4).outputs.add({huge})")
    model.reply(tool("replace", "fix", "print(10)"), tool("run", "fix"), tool("delete", "large"))
    model.reply("Done.")
    run(notebook, 0, 1)
    type_into(notebook, 3, "'mine'")
    run(notebook, 2)
    assert sources(notebook)[3:] == ["'mine'", "2"]
    said = notebook.output(2).inner_text()
    assert (said.count("(id fix)"), said.count("(id large)")) == (1, 1), said
    assert "Not restored: cell “print(10)” (id fix), which has been changed since" in said
    assert "cell “2” (id large), whose outputs were too large" in said


def test_stop_in_a_run_leaves_the_output_so_far_under_the_cell(lab, model):
    slow = "import time\nprint(f'epoch {1}')\ntime.sleep(300)"
    notebook = lab.open(cells(load=LOAD, slow=slow, ask="%%agent\nRun it", after="1"))
    run(notebook, 0)
    model.reply(tool("run", "slow"), tool("delete", "after"))
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("epoch 1")
    notebook.output(2).get_by_role("button", name="Stop").click()
    notebook.wait_idle()
    expect(notebook.output(1)).to_have_text(re.compile(r"epoch 1\s*\[interrupted\]"))
    assert sources(notebook)[-1] == "1"


def test_shared_document_gets_a_change_once_even_if_the_first_page_closes(start_lab, model):
    home = Path(sys.prefix, "collaboration")
    env = {"JUPYTER_PATH": home / "share/jupyter", "JUPYTER_CONFIG_PATH": home / "etc/jupyter"}
    lab = start_lab(env | {"PYTHONPATH": home})
    first = lab.open(cells(load=LOAD, sum="1 + 1", ask="%%agent\nGo"))
    second = first.second_tab()
    model.reply(tool("insert", source="'one'"), tool("run", "sum"))
    model.reply(call("bash", command="until [ -e go ]; do sleep 0.05; done"))
    model.reply(tool("insert", source="'two'"))
    model.reply("Done.")
    run(first, 0)
    first.run(2)
    expect(second.output(1).locator(".jp-OutputArea-output")).to_have_text(["2"])
    first.page.close()
    (lab.folder / "go").touch()
    model.wait_for_requests(4)
    assert model.requests[-1].results[-1].startswith("Inserted")
    wait_until(lambda: sources(second)[3:] == ["'one'", "'two'"])


def test_fix_the_cell_above_gives_the_same_result_after_restart_and_run_all(lab, model):
    top = f"{LOAD}\n%truffle replay t.jsonl --record-new --strict\nshare, runs = 1500, 0"
    ask = "%%agent\nFix the cell above, and plot the result."
    notebook = lab.open(cells(load=top, fix="share /= hundred", ask=ask, end="share, runs"))
    model.reply(tool("read", "above"), call("python", code="print(share)"))
    model.reply(tool("replace", "fix", "share /= 100\nshare"), tool("run", "fix"))
    model.reply(tool("insert", source="runs += 1\nprint('plotted', share)"))
    model.respond = lambda request: (
        [tool("run", request.results[-1].split()[2][:-1])]
        if request.results[-1].startswith("Inserted")
        else ["Done."]
    )
    run(notebook, 0, 1, 2, 4)
    expect(notebook.output(4)).to_contain_text("(15.0, 1)")
    written = sources(notebook)
    model.reset()
    notebook.restart()
    notebook.run_all()
    notebook.wait_idle()
    assert notebook.evaluate("panel.model.cells.get(4).executionCount") == 5
    expect(notebook.output(4)).to_contain_text("(15.0, 1)")
    expect(notebook.output(1)).to_contain_text("15.0")
    expect(notebook.output(3)).to_contain_text("plotted 15.0")
    assert "differ" not in notebook.output(2).inner_text()
    assert (sources(notebook), model.requests) == (written, [])

    notebook.save()
    check = "assert (share, runs) == (15.0, 1)"
    saved = nbformat.read(notebook.path, as_version=4)
    saved.cells.append(new_code_cell(check))
    nbformat.write(saved, lab.folder / "copy.ipynb")
    nbval = "pytest --disable-plugin-autoload -p nbval --nbval-lax copy.ipynb"
    for runner in ("papermill copy.ipynb out.ipynb", nbval):
        argv, env = [sys.executable, "-m", *runner.split()], kernel_environment({})
        done = subprocess.run(argv, cwd=lab.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
