"""``%%shell --keep``, across real restarts."""

from contextlib import suppress

import psutil
import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

ABORTED = "Aborted: Operation aborted"
TRAIN = "echo run >> starts; echo up$?; until [ -e go ]; do sleep 0.01; done; echo fit$?"


@pytest.fixture
def keep(marker, tmp_path):
    """The first line of a kept cell. What a failing test leaves is ended."""
    yield f"%%shell --keep train --env {marker.name}={marker.value}"
    (tmp_path / "go").touch()
    try:
        wait_until(lambda: not marker.survivors(), "the kept job to end", 10)
    finally:
        marker.kill_survivors()


def starts(tmp_path):
    return (tmp_path / "starts").read_text().count("run")


@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize("under", ["", pytest.param("%%time\n", marks=pytest.mark.full)])
def test_restart_spares_a_foreground_job_and_an_interrupt_stops_it(
    start_kernel, keep, marker, tmp_path, version, under
):
    kernel, code = start_kernel(version), f"{under}{keep} --out r\n{TRAIN}"
    kernel.start(code).wait_for("up0")
    kernel.restart()
    assert "train  running" in kernel.run("%truffle jobs").text
    cell = kernel.start(code).wait_for("up0")
    kernel.interrupt()
    assert cell.wait().error == ABORTED
    assert kernel.value("r.output, r.stopped") == ("up0\n", True)
    assert starts(tmp_path) == 1


def test_job_that_ended_unseen_is_shown_once(start_kernel, keep, marker, tmp_path):
    kernel, code = start_kernel(), f"{keep} --out r --job j\n{TRAIN}; exit 3"
    kernel.start(code).wait_for("up0")
    kernel.restart()
    (tmp_path / "go").touch()
    assert "job train (exit status 3)" in kernel.run("%truffle wait").error
    assert "another script" in kernel.run(f"{code}; true").error
    cell = kernel.run(code)
    assert "fit0" in cell.text
    assert "exit status 3" in cell.error
    assert kernel.value("r.stdout, r is j.result") == ("up0\nfit0\n", True)
    assert starts(tmp_path) == 1
    kernel.run(code)
    assert starts(tmp_path) == 2


def test_running_the_cell_again_attaches_and_a_changed_one_starts_nothing(kernel, keep, tmp_path):
    code = f"{keep} --bg --log all.log\n{TRAIN}"
    cells = [kernel.run(code).wait_for("up0") for _ in range(2)]
    assert "%truffle stop train" in kernel.run(f"{code}; true").error
    assert starts(tmp_path) == 1
    assert "has ended: stopped" in kernel.run("%truffle stop train").text
    for cell in cells:
        cell.wait_for("[interrupted]")
    kernel.run(f"{code}; true").wait_for("up0")
    assert starts(tmp_path) == 2


def test_new_kernel_attaches_and_stops_by_name(start_kernel, keep, marker):
    kernel = start_kernel()
    kernel.run(f"{keep} --bg\n{TRAIN}").wait_for("up0")
    kernel.kill()
    kernel = start_kernel()
    cell = kernel.run("%truffle attach train").wait_for("up0")
    kernel.run("%truffle stop train")
    cell.wait_for("Job train has ended: stopped")
    wait_until(lambda: not marker.survivors(), "the job to end")


def test_click_with_an_interrupt_spares_the_checkpoint(kernel, keep, train, tmp_path):
    cell = kernel.start(f"{keep}\n{train}").wait_for("training")
    cell.click("Stop")
    kernel.interrupt()
    cell.wait_for("(29 s)")
    (tmp_path / "may-finish").touch()
    assert cell.wait().error == ABORTED
    assert (tmp_path / "checkpoint").read_text() == "whole"


def test_job_whose_keeper_is_gone_reads_as_lost(start_kernel, keep, marker, tmp_path):
    kernel, code = start_kernel(), f"{keep}\n{TRAIN}"
    kernel.start(code).wait_for("up0")
    kernel.kill()
    for process in marker.survivors():  # So that none hears of another's end, as in a power cut.
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    marker.kill_survivors()
    kernel = start_kernel()
    assert "train  lost" in kernel.run("%truffle jobs").text
    assert "lost" in kernel.run(code).error
    (tmp_path / "go").touch()
    assert kernel.run(code).status == "ok"


@pytest.mark.full
def test_kept_sweep_goes_on_where_it_was(start_kernel, keep, marker, tmp_path):
    call = f"shell({TRAIN!r}, env={marker.env}, keep=f'run{{n}}', bg=True, slots=1)"
    kernel, code = start_kernel(), f"from truffle_magic import shell\nfor n in range(3): {call}"
    kernel.run(code).wait_for("up0")
    kernel.restart()
    for _ in range(2):
        kernel.run(code).wait_for("1 running, 2 queued").wait_for("not started again")
    (tmp_path / "go").touch()
    assert kernel.run("%truffle wait").status == "ok"
    assert starts(tmp_path) == 3


@pytest.mark.full
@pytest.mark.parametrize("state", ["running", "exit status 0"])
def test_model_knows_of_a_kept_job_after_a_resume(
    start_kernel, keep, marker, model, tmp_path, state
):
    kernel = start_kernel()
    kernel.run(f"{keep} --bg\n{TRAIN}")
    model.reply("Noted.")
    kernel.run("%%agent\nGo")
    kernel.restart()
    if state != "running":
        (tmp_path / "go").touch()
        wait_until(lambda: not marker.survivors())
    assert "Resumed 1 turn" in kernel.run("%truffle resume").text
    model.reply(call("jobs", action="list"))
    model.reply("I see.")
    kernel.run("%%agent\nAnd now?")
    assert f"job train ({state})" in model.requests[-1].text.partition("Noted.")[2]
    assert f"Job train ({state}" in model.requests[-1].results[0]
