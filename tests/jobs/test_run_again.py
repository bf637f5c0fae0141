"""A cell that is run again while its jobs live."""

import pytest

from tests.support.model import call

TRAIN = "%%shell --bg --job j --out r\necho up$?; until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def kernel(kernel):
    kernel.run("from truffle_magic import shell")
    yield kernel
    kernel.run("%truffle stop all")


def count_jobs(kernel):
    return kernel.value("len(__import__('truffle_magic.jobs').jobs.all_jobs())")


def sweep(*seconds):
    return f"js = [shell('sleep $S', env={{'S': s}}, bg=True) for s in {seconds}]"


def test_cell_shows_its_job_again_until_that_has_ended(kernel, tmp_path):
    kernel.run(TRAIN, "cell")
    kernel.run("first = j; del j\n%reload_ext truffle_magic")
    again = kernel.run(TRAIN, "cell").wait_for("up0").wait_for("no second copy")
    assert (again.status, again.buttons, kernel.value("j is first")) == ("ok", ["Stop"], True)
    (tmp_path / "go").touch()
    assert kernel.value("j.wait() is r")
    kernel.run(TRAIN, "cell")
    assert kernel.value("j is not first")


WAITS = "%%shell\necho >> runs; echo up$?; until [ -e go ]; do sleep 0.01; done"


def test_running_cell_that_is_sent_again_stays_in_view_and_runs_once(kernel, tmp_path):
    for _ in range(3):
        cell = kernel.start(WAITS, "cell").wait_for("up0")
        assert cell.buttons == ["Stop"]
    (tmp_path / "go").touch()
    assert (cell.wait().status, cell.text.count("up0"), cell.buttons) == ("ok", 1, [])
    assert "no second copy" in cell.text
    assert (tmp_path / "runs").read_text() == "\n"
    kernel.run(WAITS, "cell")
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_running_cell_that_is_sent_again_can_be_stopped(kernel, tmp_path):
    kernel.start(WAITS, "cell").wait_for("up0")
    again = kernel.start(WAITS, "cell").wait_for("up0")
    again.click("Stop")
    again.wait_for("[interrupted]").wait()
    assert (tmp_path / "runs").read_text() == "\n"


@pytest.mark.parametrize("cells", [{"cell": f"{WAITS}; true"}, {"above": "pass", "cell": WAITS}])
def test_running_cell_runs_again_after_an_edit_or_another_cell(kernel, tmp_path, cells):
    kernel.start(WAITS, "cell").wait_for("up0")
    *_, again = [kernel.start(code, cell_id) for cell_id, code in cells.items()]
    again.wait_for("up0")
    (tmp_path / "go").touch()
    assert again.wait().text.count("up0") == 1
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_another_cell_starts_a_second_copy(kernel):
    kernel.run(TRAIN, "cell")
    kernel.run(TRAIN, "other")
    assert count_jobs(kernel) == 2


@pytest.mark.parametrize("edited", [f"{TRAIN}; echo more", TRAIN.replace("--bg", "")])
def test_edited_cell_starts_nothing_until_its_job_is_stopped(kernel, tmp_path, edited):
    kernel.run(TRAIN, "cell")
    refused = kernel.run(edited, "cell").wait_for("up0")
    assert "To replace it, press Stop" in refused.error
    assert count_jobs(kernel) == 1
    refused.click("Stop")
    refused.wait_for("has ended: stopped")
    (tmp_path / "go").touch()
    assert kernel.run(edited, "cell").status == "ok"
    assert count_jobs(kernel) == 2


def test_sweep_starts_only_what_was_stopped_or_is_new(kernel):
    kernel.run(sweep(0, 300, 300, 301), "cell")
    kernel.run("old = js; js[0].wait(); js[3].stop(); js[3].wait()")
    again = kernel.run(sweep(0, 300, 300, 301, 302), "cell")
    again.wait_for("were not started again").wait_for("4 running, 1 done")
    assert kernel.value("[job in old for job in js]") == [True, True, True, False, False]
    kernel.run(sweep(302), "cell").wait_for("4 running")
    refused = kernel.run(sweep(303), "cell").wait_for("4 running")
    assert "To replace them, press Stop" in refused.error
    assert count_jobs(kernel) == 6


def test_agent_in_the_background_is_not_doubled(kernel, model):
    model.reply(call("bash", command="echo up$?; sleep 300"))
    kernel.run("%%agent --bg\nGo", "cell").wait_for("up0")
    again = kernel.run("%%agent --bg\nGo", "cell").wait_for("up0")
    assert "This was not started" in again.error
    assert len(model.requests) == 1
