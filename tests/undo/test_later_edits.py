import shutil

import pytest

from tests.store.support import RECORD, REPLAY, ask, say, set_env, start_afresh
from tests.support.model import call

KEPT = "Kept util.py as it is, since it was edited"
WRITERS = {
    "write": call("write", path="util.py", content="x = 1\n"),
    "edit": call("edit", path="util.py", edits=[{"old_text": "# top", "new_text": "# top\nx = 1"}]),
    "python": call("python", code="with open('util.py', 'w') as f: f.write('x = 1\\n')"),
    "command": call("bash", command="echo 'x = 1' > util.py"),
}
DOUBLE = call("bash", command="cat data data > out")


@pytest.fixture
def kernel(kernel):
    kernel.run_silently(RECORD)
    return kernel


def replay(kernel, *prompts):
    start_afresh(kernel, f"{REPLAY} --strict")
    cells = [ask(kernel, prompt) for prompt in prompts or ["Go"]]
    assert all(cell.status == "ok" for cell in cells), cells
    return "\n".join(cell.text for cell in cells)


def as_in_a_fresh_clone(kernel, tmp_path_factory):
    set_env(kernel, "JUPYTER_DATA_DIR", tmp_path_factory.mktemp("colleague"))


@pytest.mark.parametrize("writer", WRITERS)
def test_later_edit_stays_and_the_cell_says_so(kernel, model, tmp_path, tmp_path_factory, writer):
    util = tmp_path / "util.py"
    if writer == "edit":
        util.write_text("# top\n")
    model.reply(WRITERS[writer])
    say(kernel, model, "Go")
    written = util.read_text()
    assert "Kept" not in replay(kernel)
    assert util.read_text() == written
    util.write_text(f"{written}mine = 2\n")
    as_in_a_fresh_clone(kernel, tmp_path_factory)
    text = replay(kernel)
    assert (KEPT in text, "Changes: wrote" in text) == (True, False)
    assert util.read_text() == f"{written}mine = 2\n"
    util.write_text("# top\n") if writer == "edit" else util.unlink()
    assert "Kept" not in replay(kernel)
    assert util.read_text() == written


@pytest.mark.parametrize(
    ("before", "command"),
    [
        ("1\n", "sed 's/$/0/' data > new; mv new data"),
        pytest.param("1\n", "echo 2 >> data", marks=pytest.mark.full),
        pytest.param("", "[ -e data ] || echo head > data; echo 2 >> data", marks=pytest.mark.full),
    ],
)
def test_change_in_place_is_not_made_twice(kernel, model, tmp_path, before, command):
    data = tmp_path / "data"
    if before:
        data.write_text(before)
    model.reply(call("bash", command=command))
    model.reply(call("bash", command="echo 3 >> data"))
    say(kernel, model, "Go")
    authors = data.read_text()
    assert "it has this turn's change already" in replay(kernel)
    assert data.read_text() == authors


@pytest.mark.full
def test_replay_fails_if_it_read_what_the_turn_had_changed(kernel, model, tmp_path):
    (data := tmp_path / "data").write_text("1500")
    read = "x = float(open('data').read())"
    kernel.run(read)
    model.reply(call("python", code="x /= 100\nwith open('data', 'w') as f: print(x, file=f)"))
    say(kernel, model, "Go")
    start_afresh(kernel, REPLAY)
    kernel.run(read)
    assert "author's x, and data had this turn's change already" in ask(kernel, "Go").error
    assert data.read_text() == "15.0\n"


@pytest.mark.full
@pytest.mark.parametrize(
    "reader", ["pathlib.Path('da' + 'ta').read_text()", "os.popen('cat data').read()"]
)
def test_other_data_is_not_changed_in_place_unless_a_cell_made_it(kernel, model, tmp_path, reader):
    (data := tmp_path / "data").write_text("1")
    code = f"import os, pathlib\nold = {reader}\nwith open('data', 'w') as f: f.write(old + '0')"
    model.reply(call("python", code=code))
    say(kernel, model, "Go")
    data.write_text("2")
    start_afresh(kernel, REPLAY)
    assert "The turn changes data in place" in ask(kernel, "Go").error
    assert data.read_text() == "2"
    start_afresh(kernel, REPLAY)
    kernel.run("open('data', 'w').write('3')")
    assert (ask(kernel, "Go").status, data.read_text()) == ("ok", "30")


@pytest.mark.full
@pytest.mark.parametrize(
    "writer",
    [DOUBLE, call("python", code="with open('out', 'w') as f: f.write(open('data').read() * 2)")],
)
def test_report_that_was_there_before_follows_the_data(kernel, model, tmp_path, writer):
    data, out = tmp_path / "data", tmp_path / "out"
    data.write_text("1")
    out.write_text("an older report")
    model.reply(writer)
    say(kernel, model, "Go")
    for today in ("11", "3"):
        data.write_text(today)
        assert "Kept" not in replay(kernel)
        assert out.read_text() == today * 2


@pytest.mark.full
def test_computed_file_follows_the_data_until_it_is_edited(
    kernel, model, tmp_path, tmp_path_factory
):
    data, out = tmp_path / "data", tmp_path / "out"
    data.write_text("1")
    model.reply(DOUBLE)
    say(kernel, model, "Go")
    for today in "212":
        data.write_text(today)
        assert replay(kernel).endswith("Done.\nChanges: wrote out.")
        assert out.read_text() == today * 2
    as_in_a_fresh_clone(kernel, tmp_path_factory)
    data.write_text("3")
    assert "%truffle undo out" in replay(kernel)
    assert out.read_text() == "33"
    out.write_text("mine")
    data.write_text("4")
    assert "Kept out as it is" in replay(kernel)
    assert out.read_text() == "mine"


@pytest.mark.full
@pytest.mark.parametrize("edited", [False, True])
def test_edit_between_two_turns_stays(kernel, model, tmp_path, edited):
    util, mine = tmp_path / "util.py", "mine = 2\n" if edited else ""
    model.reply(WRITERS["command"])
    say(kernel, model, "Write")
    util.write_text(f"x = 1\n{mine}")
    model.reply(call("edit", path="util.py", edits=[{"old_text": "x = 1", "new_text": "x = 10"}]))
    say(kernel, model, "Change")
    assert (KEPT in replay(kernel, "Write", "Change")) == edited
    assert util.read_text() == f"x = 10\n{mine}"


@pytest.mark.full
def test_edit_stays_though_the_turn_deletes_its_folder(kernel, model, tmp_path):
    (folder := tmp_path / "old").mkdir()
    (folder / "a.txt").write_text("old")
    model.reply(call("bash", command="rm -r old"))
    say(kernel, model, "Go")
    for text in ("old", "mine"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "a.txt").write_text(text)
        replay(kernel)
        assert folder.exists() == (text == "mine")
    assert (folder / "a.txt").read_text() == "mine"


@pytest.mark.full
def test_edit_stays_when_the_replay_is_stopped(kernel, model, tmp_path):
    model.reply(call("bash", command="echo 1 > util.py; echo wai''ts; [ ! -e slow ] || sleep 60"))
    say(kernel, model, "Go")
    (tmp_path / "slow").touch()
    (tmp_path / "util.py").write_text("mine")
    start_afresh(kernel, REPLAY)
    cell = kernel.start("%%agent\nGo").wait_for("waits")
    kernel.interrupt()
    assert KEPT in cell.wait().text
    assert (tmp_path / "util.py").read_text() == "mine"
