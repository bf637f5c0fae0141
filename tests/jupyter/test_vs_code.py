"""In an imitation of VS Code, whose interrupt signals every descendant of the kernel."""

import os
import shutil
import sys
from functools import partial

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tests.support import trainer
from tests.support.cell import INTERRUPT_BUTTON
from tests.support.model import call
from tests.support.trees import Marker
from tests.support.vs_code import VSCodeKernel, redraws
from tests.support.waiting import wait_until
from tests.tools.mcp.conftest import DEMO

ABORTED = "Aborted: Operation aborted"
FORK_A_WORKER = "import os, time\nif not (worker := os.fork()): time.sleep(300); os._exit(0)"


@pytest.fixture
def marker():
    marker = Marker()
    yield marker
    marker.kill_survivors()


@pytest.fixture
def code(model, marker, tmp_path):
    shutil.copy(trainer.__file__, tmp_path / "train.py")
    with VSCodeKernel(tmp_path / "work.ipynb", model.env | marker.env) as kernel:
        yield kernel


@pytest.fixture
def stop_training(code, tmp_path):
    """Returns the signals that the trainer got."""

    def stop_training(cell, press=None):
        wait_until((tmp_path / "ready").exists, "the trainer")
        (press or code.interrupt)()
        assert cell.wait().status == "error"
        (tmp_path / "ready").unlink()
        heard = (tmp_path / "checkpoint").read_text()
        (tmp_path / "checkpoint").unlink()
        return heard

    return stop_training


def sleepers(marker):
    names = {process: process.as_dict(["name"])["name"] for process in marker.survivors()}
    return [process for process, name in names.items() if name == "sleep"]


def test_script_saves_and_other_jobs_live(code, marker, stop_training):
    code.run("%%shell --bg\nsleep 300")
    code.run("%%shell --bg --keep other\nsleep 300")
    wait_until(lambda: len(sleepers(marker)) == 2)
    assert code.children() == []
    assert stop_training(code.start("%%shell\npython train.py; touch next")) == "SIGINT"
    assert not code.notebook.with_name("next").exists()
    assert code.run("%truffle jobs").text.count("running") == len(sleepers(marker)) == 2
    code.run("%truffle stop all")
    wait_until(lambda: not sleepers(marker))


@pytest.mark.full
def test_killed_kernel_takes_its_jobs_along_despite_its_forks(code, marker):
    code.run("%%shell --bg\nsetsid sleep 300 & sleep 300")
    code.run(FORK_A_WORKER)
    wait_until(lambda: len(sleepers(marker)) == 2)
    worker = code.value("worker")
    os.kill(code.pid, 9)  # And nobody reaps it yet.
    wait_until(lambda: [each.pid for each in marker.survivors()] == [worker])


@pytest.mark.full
def test_killed_supervisor_takes_its_tree_along(code, marker):
    cell = code.start("%%shell\nsleep 300 & kill -KILL $PPID; wait")
    assert "which ended the command" in cell.wait().text
    assert sleepers(marker) == []


@pytest.mark.full
def test_command_has_its_terminal_and_no_variable_of_ours(code):
    cell = code.run("%%shell --tty\n[ -t 1 ] && echo fine$?; env | grep -c DETACHED; true")
    assert cell.text.split() == ["fine0", "0"]


@pytest.mark.full
def test_mcp_server_lives_and_ends_with_its_kernel(code, model, marker, stop_training):
    def servers():
        found = [
            each for each in marker.survivors() if DEMO in each.as_dict(["cmdline"])["cmdline"]
        ]
        return {each for each in found if each.is_running()}

    demo = {"command": sys.executable, "args": [DEMO], "env": marker.env}
    code.run(f"%config Truffle.mcp_servers = {{'demo': {demo!r}}}")
    model.reply(call("bash", command="python train.py"))
    cell = code.start("%%agent\nTrain")
    wait_until(lambda: model.requests)
    before = servers()
    assert stop_training(cell) == "SIGINT"
    model.reply(call("demo-total", numbers=[5, 6]))
    model.reply("Done.")
    code.run("%%agent\nAdd")
    assert model.requests[-1].results[-1] == "11"
    assert servers() == before != set()
    psutil.Process(code.pid).kill()
    wait_until(lambda: not marker.survivors())


@pytest.mark.full
def test_undo_after_a_stop_knows_the_agents_command_from_the_users_job(code, model, tmp_path):
    code.run("%%shell --bg\nuntil [ -e made ]; do sleep 0.02; done; sleep 0.3; echo 1 > mine")
    model.reply(call("bash", command="echo 1 > made; sleep 300"))
    cell = code.start("%%agent\nGo")
    wait_until((tmp_path / "mine").exists)
    code.interrupt()
    assert cell.wait().error == ABORTED
    assert code.run("%truffle undo").status == "ok"
    assert ((tmp_path / "made").exists(), (tmp_path / "mine").exists()) == (False, True)


TRAIN = "['python', 'train.py']"
WAYS_TO_TRAIN = [
    f"subprocess.run({TRAIN})",
    f"subprocess.run({TRAIN}, start_new_session=True)",
    "os.system('python train.py; touch next')",
    "subprocess.run('echo train.py | xargs python', shell=True); time.sleep(300)",
]


@pytest.mark.full
def test_child_of_python_code_gets_one_signal(code, model, stop_training):
    code.run("import os, subprocess, time")
    for way in WAYS_TO_TRAIN:
        model.reply(call("python", code=way))
        assert stop_training(code.start("%%agent\nTrain")) == "SIGINT", way
    model.reply(call("python", code=WAYS_TO_TRAIN[0]))
    cell = code.start("%%agent\nTrain")
    assert stop_training(cell, cell.press_stop) == "SIGINT"


@pytest.mark.full
def test_child_of_a_plain_cell_gets_one_signal(code, stop_training):
    code.run("import os, subprocess, time\n%config Truffle.all_cells = True")
    for way in ("!python train.py", "%%bash\npython train.py", *WAYS_TO_TRAIN):
        assert stop_training(code.start(way)) == "SIGINT", way
    by_message = partial(code.request, "control", "interrupt_request")  # Under our kernelspec.
    assert stop_training(code.start(WAYS_TO_TRAIN[0]), by_message) == "SIGINT"


@pytest.mark.full
def test_waiting_for_all_children_ends(code):
    code.run("%%shell --bg\nsleep 300")
    code.run("%config Truffle.all_cells = True")
    loop = "try:\n  while True: pids.append(os.wait()[0])\nexcept ChildProcessError: pass"
    code.run(f"import os, subprocess\npids, child = [], subprocess.Popen('true')\n{loop}")
    assert code.value("pids == [child.pid]")


@pytest.mark.full
def test_output_updates_in_place_and_warns_against_the_restart(model, tmp_path):
    script = "trap 'sleep 300' INT; for n in 1 2 3; do echo step$n; sleep 0.2; done; sleep 300"
    with VSCodeKernel(tmp_path / "work.ipynb", model.env, version=6) as code:
        cell = code.start(f"%%shell\n{script}").wait_for("step3")
        assert INTERRUPT_BUTTON not in cell.html
        code.interrupt()
        cell.wait_for("If VS Code offers to restart the kernel, cancel")
        wait_until(lambda: code.interrupt() and cell.done, "a second press")
        assert cell.error == ABORTED
        assert sum(each["msg_type"] == "update_display_data" for each in cell.messages) > 3
        assert redraws(cell) == []
        assert "vnd.truffle" not in str(cell.messages)


def save(code, *sources, counts=()):
    """Each keeps its id for as long as it keeps its place."""
    cells = [new_code_cell(source, id=f"saved-cell-{n}") for n, source in enumerate(sources)]
    for cell, count in zip(cells, counts, strict=False):
        cell.execution_count = count
    nbformat.write(new_notebook(cells=cells), code.notebook)


def ask(code, model, prompt, handle):
    """Returns the answers that the model was sent again."""
    model.reply(f"On {prompt}.")
    assert code.run(f"%%agent\n{prompt}", handle).status == "ok"
    return [each.text for each in model.requests[-1].messages if each.role == "assistant"]


@pytest.mark.full
def test_each_cell_is_sent_once_whether_saved_edited_or_new(code, model):
    save(code, "first = 101", "second = [202, 'and more']", "%%agent\nGo")
    code.run("first = 101", 0)
    code.run("second = [303, 'and more']", 1)
    code.run("third = 404", 3)
    ask(code, model, "Go", 2)
    sent = "".join(each.text for each in model.requests[-1].messages if each.role == "user")
    counts = [sent.count(text) for text in ("first = 101", "202", "second = [303", "third = 404")]
    assert counts == [1, 0, 1, 1]
    save(code, "first = 101", "second = [303, 'and more']", "%%agent\nGo", "third = 404")
    code.run("%truffle reset")
    assert code.run("%truffle context").text.count("third = 404") == 1


@pytest.mark.full
def test_rerun_replaces_the_turn_also_after_a_save_and_a_restart(code, model):
    save(code, "x = 1")
    assert ask(code, model, "one", 1) == []
    assert ask(code, model, "two", 2) == ["On one."]
    save(code, "x = 1", "%%agent\none", "%%agent\ntwo")
    assert ask(code, model, "two", 2) == ["On one."]
    with VSCodeKernel(code.notebook, model.env) as reopened:
        assert "2 turns" in reopened.run("%truffle resume").text
        assert ask(reopened, model, "two", 2) == ["On one."]
        assert ask(reopened, model, "one", 1) == []


@pytest.mark.full
def test_new_prompt_is_not_taken_for_a_saved_one_that_reads_the_same(code, model):
    save(code, "%%agent\nGo on", counts=[1])
    ask(code, model, "Go on", 0)
    with VSCodeKernel(code.notebook, model.env) as reopened:
        reopened.run("%truffle resume")
        assert ask(reopened, model, "Go on", 1) == ["On Go on."]


@pytest.mark.full
def test_rerun_after_a_save_starts_no_second_job(code, marker):
    job = "%%shell --bg\nsleep 300"
    code.run(job, 0)
    save(code, job)
    code.run("%truffle context")
    assert "no second copy" in code.run(job, 0).wait_for("second copy").text


@pytest.mark.full
def test_recording_made_in_unsaved_cells_replays_once_they_are_saved(code, model):
    cells = "%truffle replay turns.jsonl --record-new", "x = 1", "%%agent\nAdd", "%%agent\nAdd"
    for _ in range(2):
        model.reply(call("python", code="x += 1"))
        model.reply("Added.")
    for handle, source in enumerate(cells):
        assert code.run(source, handle).status == "ok"
    save(code, *cells)
    asked = len(model.requests)
    with VSCodeKernel(code.notebook, model.env) as reopened:
        for handle, source in enumerate(cells):
            assert reopened.run(source, handle).status == "ok"
        assert (reopened.value("x"), len(model.requests)) == (3, asked)
