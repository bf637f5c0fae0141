"""In an imitation of VS Code, whose interrupt signals every descendant of the kernel."""

import os
import sys

import psutil
import pytest

from tests.support.model import call
from tests.support.trees import Marker
from tests.support.vs_code import VSCodeKernel
from tests.support.waiting import wait_until
from tests.tools.mcp.conftest import DEMO

ABORTED = "Aborted: Operation aborted"
# Saves for long enough that a second signal would come meanwhile.
TRAINER = """
import os, pathlib, signal, time
heard = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: heard.append(signal.Signals(number).name))
pathlib.Path("ready").touch()
while not heard:
    time.sleep(0.01)
time.sleep(0.3)
pathlib.Path("checkpoint").write_text(" ".join(heard))
"""
FORK_A_WORKER = "import os, time\nif not (worker := os.fork()): time.sleep(300); os._exit(0)"


@pytest.fixture
def marker():
    marker = Marker()
    yield marker
    marker.kill_survivors()


@pytest.fixture
def code(model, marker, tmp_path):
    (tmp_path / "train.py").write_text(TRAINER)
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
def test_undo_knows_the_agents_command_from_the_users_job(code, model, tmp_path):
    code.run("%%shell --bg\nuntil [ -e made ]; do sleep 0.02; done; sleep 0.3; echo 1 > mine")
    model.reply(call("bash", command="echo 1 > made"))
    model.reply("Done.")
    code.run("%%agent\nGo")
    wait_until((tmp_path / "mine").exists)
    assert code.run("%truffle undo").status == "ok"
    assert ((tmp_path / "made").exists(), (tmp_path / "mine").exists()) == (False, True)
